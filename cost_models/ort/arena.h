#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "core/byte_size.h"
#include "core/interval.h"

namespace memplan {

enum class ExtendStrategy : uint8_t { NextPowerOfTwo, SameAsRequested };

/// OrtArenaCfg, with the runtime's defaults.
struct ArenaConfig {
  ExtendStrategy strategy = ExtendStrategy::NextPowerOfTwo;
  int64_t limit = kInfinity;
  int64_t initialChunkBytes = kMiB;
  int64_t maxDeadBytes = 128 * kMiB;
  int64_t initialGrowthBytes = 2 * kMiB;  ///< Where doubling starts again after a shrink.
  int64_t maxExtendBytes = kGiB;

  bool operator==(const ArenaConfig&) const = default;
};

/// ONNX Runtime's best-fit arena. A region is one allocation from the driver, cut into adjacent chunks.
/// A chunk keeps the tag of the stream that took it, even when free: until the tag is cleared it serves only that
/// stream, and merges only with chunks of the same tag.
///
/// Only the free chunks are kept. There are seldom more than ten, so a plain scan beats any index.
class Arena {
 public:
  using Tag = uint32_t;
  static constexpr Tag kUntagged = 0;

  struct Chunk {
    int64_t address = 0;
    int64_t bytes = 0;  ///< 0 for no chunk.

    explicit operator bool() const { return bytes != 0; }
    int64_t end() const { return address + bytes; }
  };

  static int64_t rounded(int64_t bytes) { return (bytes + 255) & ~int64_t{255}; }

  /// `capacity` is what the driver can give.
  explicit Arena(const ArenaConfig& config, int64_t capacity = kInfinity);

  /// `bytes` is positive. No chunk where the limit or the driver refuses.
  Chunk allocate(int64_t bytes, Tag tag);
  /// `tag` is the one that it was taken with, or kUntagged once that has been cleared.
  void free(Chunk chunk, Tag tag);
  /// The end of a stream's run: its chunks may serve anyone again.
  void clearTag(Tag tag);
  /// Returns the regions that are wholly free to the driver.
  void shrink();

  /// Memory that is never pooled but counts towards the limit. False where the driver refuses.
  bool reserve(int64_t bytes);
  void unreserve(int64_t bytes) { arenaBytes_ -= bytes; }
  /// Memory that the arena knows nothing of, and that only competes for the driver's capacity. It never shrinks.
  bool growDirectTo(int64_t bytes);
  void setCapacity(int64_t capacity) { capacity_ = capacity; }

  /// Takes one region of this size and gives it back to the arena. False where it cannot be had.
  bool presize(int64_t bytes);

  /// From now on the arena errs towards failing: it leaves this much unused, and where the driver has less than it asks
  /// for it gets the least that a back-off can give. 0 ends that. Returns the figure before.
  int64_t holdBack(int64_t bytes) { return std::exchange(heldBackBytes_, bytes); }
  /// As a small request does that finds no hole. False where there is no room.
  bool openNextRegion() { return extend(rounded(1)); }
  size_t regionCount() const { return regions_.size(); }
  /// Forgets the free chunks below this size but for the largest few, which only makes it quicker and more ready to
  /// grow.
  void forgetHolesBelow(int64_t bytes, size_t keptCount);
  /// The largest request that a back-off serves from this room, wherever its steps fall.
  static int64_t surelyAvailable(int64_t room) { return room / 10 * 9 & ~int64_t{255}; }
  /// Whether a region was smaller than the strategy chose, since memory ended.
  bool wasCutShort() const { return wasCutShort_; }

  int64_t capacity() const { return capacity_; }
  /// Everything taken from the driver.
  int64_t heldBytes() const { return arenaBytes_ + directBytes_; }
  int64_t peakHeldBytes() const { return std::max(heldBeforeShrink_, heldBytes()); }
  int64_t directBytes() const { return directBytes_; }
  /// The most that it can come to hold.
  int64_t ceilingBytes() const { return heldBytes() + roomBytes(); }
  /// The least size of the next region under ExtendStrategy::NextPowerOfTwo.
  int64_t nextRegionBytes() const { return nextRegionBytes_; }
  int64_t largestFreeBytes(Tag tag = kUntagged) const;
  template <typename Visit>
  void forEachFree(Visit visit) const {
    for (const FreeChunk& chunk : free_) visit(chunk.bytes, chunk.tag);
  }
  /// About the largest request with this tag that would be served now.
  int64_t mostAvailable(Tag tag) const;
  /// How much more the limit and the driver allow.
  int64_t roomBytes() const { return std::min(roomUnderLimit(), capacity_ - heldBytes()); }
  /// Oldest first.
  std::vector<int64_t> regionSizes() const;

 private:
  struct FreeChunk : Chunk {
    Tag tag = kUntagged;
  };

  /// Reserved blocks can pass the limit. The runtime's unsigned subtraction then wraps, and the limit is gone.
  int64_t roomUnderLimit() const {
    return arenaBytes_ > config_.limit ? kInfinity : (config_.limit - arenaBytes_) & ~int64_t{255};
  }
  // Field by field, these stay in registers. For so few chunks that is twice as quick as a call of memmove.
  static void exchangeWith(FreeChunk& chunk, int64_t& address, int64_t& bytes, Tag& tag) {
    address = std::exchange(chunk.address, address);
    bytes = std::exchange(chunk.bytes, bytes);
    tag = std::exchange(chunk.tag, tag);
  }
  [[gnu::always_inline]] void eraseFree(FreeChunk* gone) {
    int64_t address = 0;
    int64_t bytes = 0;
    Tag tag = kUntagged;
    for (FreeChunk* at = free_.data() + free_.size(); at != gone;) exchangeWith(*--at, address, bytes, tag);
    free_.pop_back();
  }
  [[gnu::always_inline]] void insertFree(size_t place, int64_t address, int64_t bytes, Tag tag) {
    free_.resize_for_overwrite(free_.size() + 1);
    for (FreeChunk* at = free_.data() + place; at != free_.end(); ++at) exchangeWith(*at, address, bytes, tag);
  }
  bool extend(int64_t bytes);
  int64_t chooseRegionBytes(int64_t bytes, int64_t room);
  bool driverHas(int64_t bytes) const { return bytes <= capacity_ - heldBytes(); }

  ArenaConfig config_;
  int64_t capacity_;
  int64_t nextRegionBytes_;
  int64_t arenaBytes_ = 0;
  int64_t directBytes_ = 0;
  int64_t heldBeforeShrink_ = 0;
  int64_t heldBackBytes_ = 0;
  bool wasCutShort_ = false;
  /// The driver chooses addresses. Here they rise, with a gap between regions so that chunks of two never merge.
  std::vector<Chunk> regions_;
  llvm::SmallVector<FreeChunk, 0> free_;  ///< By address.
};

// These two are the inner loop of every verdict.

[[gnu::always_inline]] inline Arena::Chunk Arena::allocate(int64_t bytes, Tag tag) {
  bytes = rounded(bytes);
  // For a chunk that is too small, the excess wraps round to more than kInfinity.
  uint64_t leastExcess = kInfinity;
  FreeChunk* best = nullptr;
  for (FreeChunk& candidate : free_) {
    const auto excess = static_cast<uint64_t>(candidate.bytes - bytes);
    if (excess >= leastExcess || (candidate.tag != tag && candidate.tag != kUntagged)) continue;
    best = &candidate;
    leastExcess = excess;
    if (excess == 0) break;
  }
  if (best == nullptr) {
    if (!extend(bytes)) return {};
    best = &free_.back();
  }
  const Chunk whole{best->address, best->bytes};
  if (whole.bytes - bytes < std::min(bytes, config_.maxDeadBytes)) {
    eraseFree(best);
    return whole;
  }
  best->address += bytes;
  best->bytes -= bytes;
  return {whole.address, bytes};
}

[[gnu::always_inline]] inline void Arena::free(Chunk chunk, Tag tag) {
  FreeChunk* next = free_.data();
  FreeChunk* const end = next + free_.size();
  while (next != end && next->address < chunk.address) ++next;
  const bool joinsNext = next != end && next->address == chunk.end() && next->tag == tag;
  if (next != free_.data() && next[-1].end() == chunk.address && next[-1].tag == tag) {
    next[-1].bytes += chunk.bytes + (joinsNext ? next->bytes : 0);
    if (joinsNext) eraseFree(next);
  } else if (joinsNext) {
    next->address = chunk.address;
    next->bytes += chunk.bytes;
  } else {
    insertFree(next - free_.data(), chunk.address, chunk.bytes, tag);
  }
}

}  // namespace memplan
