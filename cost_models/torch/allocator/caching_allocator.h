#pragma once

#include <optional>

#include "cost_models/torch/allocator/allocator_settings.h"
#include "cost_models/torch/allocator/free_list.h"

namespace memplan {

/// Where the driver puts each new segment, which decides between free blocks of equal size. Real GPUs mostly go down.
enum class AddressOrder : uint8_t { Falling, Rising };

struct AllocatorDevice {
  int64_t capacity = kInfinity;  ///< What the driver can give: a request fails exactly when reserved would pass it.
  /// The whole device, of which the memory fraction is a share. By default, `capacity`.
  std::optional<int64_t> totalBytes;
  AddressOrder addresses = AddressOrder::Falling;
};

/// PyTorch's CUDA caching allocator, for one device. A copy is an independent allocator, in which the same ids hold.
///
/// A segment is one piece of driver memory, cut into adjacent blocks. Each stream has a small and a large pool, and
/// pools never lend to each other. With expandable segments a pool has address ranges instead, mapped page by page;
/// what is not mapped is a hole.
class CachingAllocator {
 public:
  using BlockId = uint32_t;
  static constexpr BlockId kNoBlock = 0;
  static constexpr int64_t kSmallRequestBytes = kMiB;  ///< The largest that the small pool serves.

  explicit CachingAllocator(const AllocatorSettings& settings = {}, const AllocatorDevice& device = {});

  /// `bytes` is positive, and streams are numbered from 0. kNoBlock is an out-of-memory error.
  BlockId allocate(int64_t bytes, uint32_t stream = 0);
  /// Does nothing for kNoBlock. After record_stream, call it when the other stream has passed.
  void free(BlockId id);
  /// Takes a block, if it can be had, and frees it. Since the caller can do without, it does not count as pinned.
  void borrow(int64_t bytes);
  void emptyCache();

  /// What a request counts for at the least. Its block may be larger.
  static int64_t rounded(const AllocatorSettings& settings, int64_t bytes);
  /// What a request of this rounded size asks of the driver on a miss, and what an out-of-memory message quotes.
  static int64_t segmentBytesFor(const AllocatorSettings& settings, int64_t bytes);

  int64_t blockBytes(BlockId id) const { return blocks_[id].bytes; }
  int64_t allocatedBytes() const { return allocated_; }
  int64_t reservedBytes() const { return reserved_; }
  int64_t peakAllocatedBytes() const { return peakAllocated_; }
  int64_t peakReservedBytes() const { return peakReserved_; }
  void resetPeaks() { peakAllocated_ = allocated_, peakReserved_ = reserved_; }
  /// All that was ever taken from the driver. It rises even where a release hides that in reservedBytes().
  int64_t takenBytes() const { return taken_; }
  /// num_alloc_retries: how often the cache was emptied to serve a request.
  int64_t retries() const { return retries_; }
  /// The size of each segment, or of each mapped stretch of a range.
  std::vector<int64_t> segmentSizes() const;

  /// The most that it has held which no emptying of the cache could have given back. A request fails only where that
  /// would pass the capacity.
  int64_t peakPinnedBytes() const { return peakPinned_; }
  struct AssumedSegments {
    int64_t bytes = 0;
    int64_t count = 0;
  };
  /// From now on the cache has these free segments too, as if earlier runs had left them. It is for a device with no
  /// bound, and they count only once they are used.
  void assumeCached(std::vector<AssumedSegments> segments);

  /// To follow a recorded run: the address of the next segment, in place of the one that the order would give.
  void placeNextSegmentAt(uint64_t address) { recordedAddress_ = address; }

 private:
  static constexpr int64_t kMostBytes = int64_t{1} << 61;

  enum class State : uint8_t { Unused, Allocated, Free, Hole };
  struct Block {
    int64_t bytes = 0;
    uint64_t address = 0;
    BlockId previous = kNoBlock;  ///< Its neighbours in the segment or range.
    BlockId next = kNoBlock;
    uint32_t pool = 0;     ///< Twice the stream, plus 1 for the large pool.
    uint32_t freedAt = 0;  ///< largeSearches_ when it last entered the free list.
    State state = State::Unused;

    bool isWhole() const { return previous == kNoBlock && next == kNoBlock; }
  };
  struct Pool {
    FreeList free;
    std::vector<BlockId> holes;  ///< By address.
  };
  static bool isLarge(uint32_t pool) { return pool % 2 == 1; }

  BlockId takeCached(uint32_t pool, int64_t bytes);
  BlockId takeFromDriver(uint32_t pool, int64_t bytes);
  BlockId newSegment(uint32_t pool, int64_t bytes);
  int64_t releasableBytes(const Block& block) const;
  BlockId serveMiss(uint32_t pool, int64_t bytes);
  bool releaseOversize(uint32_t pool, int64_t bytes);
  void collectGarbage();
  void releaseSegment(BlockId id);
  bool reserve(int64_t bytes);

  BlockId newBlock(const Block& block);
  void dropBlock(BlockId id);
  uint64_t newAddress(int64_t bytes);
  /// Leaves `bytes` in the block, and returns the rest, which has the same state and is in no list.
  BlockId splitOff(BlockId id, int64_t bytes);
  void absorbNext(BlockId id);
  /// Merges a block that is in no list with its free neighbours, and returns the whole, which is in none either.
  BlockId mergeFree(BlockId id);
  void enlist(BlockId id);
  void delist(BlockId id);

  // expandable_segments.cpp
  int64_t pageBytes(uint32_t pool) const { return isLarge(pool) ? settings_.largeSegmentBytes : 2 * kMiB; }
  int64_t bytesBeforePage(const Block& block) const {
    const auto page = static_cast<uint64_t>(pageBytes(block.pool));
    return static_cast<int64_t>((page - block.address % page) % page);
  }
  FreeList::Place sparingTheGrowingEnd(const FreeList& list, FreeList::Place best) const;
  BlockId findRoom(uint32_t pool, int64_t bytes);
  BlockId mapRoom(uint32_t pool, int64_t bytes);
  void unmapPages(BlockId id);
  void addHole(BlockId id);
  void removeHole(BlockId id);

  AllocatorSettings settings_;
  AddressOrder order_;
  int64_t capacity_;
  int64_t totalBytes_;
  int64_t limit_ = kInfinity;  ///< Set by the memory fraction.
  bool roundsPlainly_;

  std::vector<Block> blocks_{1};  ///< The first stands for kNoBlock, and stays unused.
  BlockId spare_ = kNoBlock;      ///< Unused blocks, chained by `next`.
  std::vector<Pool> pools_{2};
  uint64_t frontier_;
  std::optional<uint64_t> recordedAddress_;
  uint32_t largeSearches_ = 0;
  std::vector<AssumedSegments> assumed_;  ///< The smallest first.

  int64_t allocated_ = 0;
  int64_t reserved_ = 0;
  int64_t peakAllocated_ = 0;
  int64_t peakReserved_ = 0;
  int64_t releasable_ = 0;
  int64_t peakPinned_ = 0;
  int64_t taken_ = 0;
  int64_t retries_ = 0;
};

}  // namespace memplan
