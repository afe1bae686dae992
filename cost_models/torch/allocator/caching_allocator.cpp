#include "cost_models/torch/allocator/caching_allocator.h"

#include <bit>
#include <utility>

#include "core/limits.h"

namespace memplan {
namespace {

constexpr int64_t kTorchBlockBytes = 512;

int64_t roundUpToPowerOfTwoStep(int64_t bytes, int64_t step) { return (bytes + step - 1) & -step; }

}  // namespace

CachingAllocator::CachingAllocator(const AllocatorSettings& settings, const AllocatorDevice& device)
    : settings_(settings),
      order_(device.addresses),
      capacity_(std::min(device.capacity, kMostBytes)),
      totalBytes_(device.totalBytes.value_or(device.capacity)),
      roundsPlainly_(std::ranges::max(settings.roundupDivisions) <= 1),
      frontier_(uint64_t{1} << 63) {
  if (settings.memoryFraction < 1 && totalBytes_ < kMostBytes)
    limit_ = static_cast<int64_t>(settings.memoryFraction * static_cast<double>(totalBytes_));
}

int64_t CachingAllocator::rounded(const AllocatorSettings& settings, int64_t bytes) {
  const int power = 63 - std::countl_zero(static_cast<uint64_t>(bytes));
  const int64_t divisions = settings.roundupDivisions[std::clamp(power - 20, 0, 15)];
  const bool coarse = divisions > 1 && bytes > kTorchBlockBytes * divisions;
  return roundUpToPowerOfTwoStep(bytes, coarse ? (int64_t{1} << power) / divisions : kTorchBlockBytes);
}

int64_t CachingAllocator::segmentBytesFor(const AllocatorSettings& settings, int64_t bytes) {
  if (bytes <= kSmallRequestBytes) return 2 * kMiB;
  return bytes < 10 * kMiB ? settings.largeSegmentBytes : roundUpToPowerOfTwoStep(bytes, 2 * kMiB);
}

CachingAllocator::BlockId CachingAllocator::allocate(int64_t bytes, uint32_t stream) {
  if (bytes > limits::kBytes) return kNoBlock;
  bytes = roundsPlainly_ ? roundUpToPowerOfTwoStep(bytes, kTorchBlockBytes) : rounded(settings_, bytes);
  const uint32_t pool = 2 * stream + (bytes > kSmallRequestBytes ? 1 : 0);
  if (pool >= pools_.size()) pools_.resize(2 * stream + 2);
  BlockId id = takeCached(pool, bytes);
  if (id == kNoBlock) id = serveMiss(pool, bytes);
  if (id == kNoBlock) return kNoBlock;

  const int64_t rest = blocks_[id].bytes - bytes;
  const bool splits = !isLarge(pool) || settings_.expandableSegments
                          ? rest >= kTorchBlockBytes
                          : rest > kSmallRequestBytes && bytes < settings_.maxSplitBytes;
  if (splits) enlist(splitOff(id, bytes));
  blocks_[id].state = State::Allocated;
  allocated_ += blocks_[id].bytes;
  peakAllocated_ = std::max(peakAllocated_, allocated_);
  peakPinned_ = std::max(peakPinned_, reserved_ - releasable_);
  return id;
}

void CachingAllocator::free(BlockId id) {
  if (id == kNoBlock) return;
  allocated_ -= blocks_[id].bytes;
  enlist(mergeFree(id));
}

void CachingAllocator::borrow(int64_t bytes) {
  const int64_t pinned = peakPinned_;
  free(allocate(bytes));
  peakPinned_ = pinned;
}

void CachingAllocator::emptyCache() {
  for (const Pool& pool : pools_) {
    // Nothing smaller than a page or a segment can go.
    for (const FreeList::Entry& entry : pool.free.from(2 * kMiB)) {
      if (settings_.expandableSegments) {
        unmapPages(entry.block);
      } else if (blocks_[entry.block].isWhole()) {
        releaseSegment(entry.block);
      }
    }
  }
}

void CachingAllocator::assumeCached(std::vector<AssumedSegments> segments) {
  assumed_ = std::move(segments);
  std::ranges::sort(assumed_, {}, &AssumedSegments::bytes);
}

std::vector<int64_t> CachingAllocator::segmentSizes() const {
  const auto isMapped = [&](BlockId id) {
    return blocks_[id].state == State::Allocated || blocks_[id].state == State::Free;
  };
  std::vector<int64_t> sizes;
  for (BlockId first = 1; first < blocks_.size(); ++first) {
    if (!isMapped(first) || isMapped(blocks_[first].previous)) continue;
    sizes.push_back(0);
    for (BlockId id = first; isMapped(id); id = blocks_[id].next) sizes.back() += blocks_[id].bytes;
  }
  return sizes;
}

CachingAllocator::BlockId CachingAllocator::takeCached(uint32_t pool, int64_t bytes) {
  largeSearches_ += isLarge(pool) ? 1 : 0;
  FreeList& list = pools_[pool].free;
  FreeList::Place best = list.bestFit(bytes);
  const int64_t tooLarge =
      bytes < settings_.maxSplitBytes ? settings_.maxSplitBytes : bytes + settings_.maxNonSplitRoundingBytes;
  const auto assumed =
      isLarge(pool) ? std::ranges::lower_bound(assumed_, bytes, {}, &AssumedSegments::bytes) : assumed_.end();
  if (assumed != assumed_.end() && assumed->bytes < tooLarge &&
      (list.atEnd(best) || assumed->bytes < list[best].bytes)) {
    const BlockId id = newSegment(pool, assumed->bytes);
    if (--assumed->count == 0) assumed_.erase(assumed);
    return id;
  }
  if (list.atEnd(best)) return kNoBlock;
  if (settings_.expandableSegments) best = sparingTheGrowingEnd(list, best);
  const FreeList::Entry found = list[best];
  if (found.bytes >= tooLarge) return kNoBlock;
  list.erase(best);
  releasable_ -= releasableBytes(blocks_[found.block]);
  return found.block;
}

CachingAllocator::BlockId CachingAllocator::serveMiss(uint32_t pool, int64_t bytes) {
  if (limit_ != kInfinity && settings_.garbageCollectionThreshold > 0) collectGarbage();
  if (settings_.throwsAtFraction && segmentBytesFor(settings_, bytes) > limit_ - reserved_) return kNoBlock;
  BlockId id = takeFromDriver(pool, bytes);
  if (id == kNoBlock && releaseOversize(pool, bytes)) id = takeFromDriver(pool, bytes);
  if (id != kNoBlock) return id;
  emptyCache();
  ++retries_;
  return takeFromDriver(pool, bytes);
}

CachingAllocator::BlockId CachingAllocator::takeFromDriver(uint32_t pool, int64_t bytes) {
  const int64_t segmentBytes = segmentBytesFor(settings_, bytes);
  if (segmentBytes > limit_ - reserved_) return kNoBlock;
  return settings_.expandableSegments ? mapRoom(pool, bytes) : newSegment(pool, segmentBytes);
}

CachingAllocator::BlockId CachingAllocator::newSegment(uint32_t pool, int64_t bytes) {
  if (!reserve(bytes)) return kNoBlock;
  const uint64_t address = recordedAddress_ ? *recordedAddress_ : newAddress(bytes);
  recordedAddress_.reset();
  return newBlock({.bytes = bytes, .address = address, .pool = pool, .state = State::Free});
}

bool CachingAllocator::releaseOversize(uint32_t pool, int64_t bytes) {
  if (settings_.maxSplitBytes == kInfinity || settings_.expandableSegments) return false;
  const int64_t wanted = std::max(bytes, settings_.maxSplitBytes);
  std::vector<FreeList::Entry> oversize = pools_[pool].free.from(settings_.maxSplitBytes);
  std::erase_if(oversize, [&](const FreeList::Entry& entry) { return !blocks_[entry.block].isWhole(); });
  const auto enough = std::ranges::find_if(oversize, [&](const FreeList::Entry& e) { return e.bytes >= wanted; });
  if (enough != oversize.end()) {
    releaseSegment(enough->block);
    return true;
  }
  int64_t released = 0;
  for (; released < wanted && !oversize.empty(); oversize.pop_back()) {
    released += oversize.back().bytes;
    releaseSegment(oversize.back().block);
  }
  return released >= wanted;
}

void CachingAllocator::collectGarbage() {
  const auto target = static_cast<int64_t>(settings_.garbageCollectionThreshold * static_cast<double>(limit_));
  if (reserved_ <= target || settings_.expandableSegments) return;
  std::vector<BlockId> idle;
  for (uint32_t pool = 1; pool < pools_.size(); pool += 2) {
    for (const FreeList::Entry& entry : pools_[pool].free.from(0)) {
      if (blocks_[entry.block].isWhole()) idle.push_back(entry.block);
    }
  }
  const auto ageOf = [&](BlockId id) -> uint64_t { return largeSearches_ - blocks_[id].freedAt; };
  while (reserved_ > target && !idle.empty()) {
    uint64_t totalAge = 0;
    for (const BlockId id : idle) totalAge += ageOf(id);
    const size_t count = idle.size();
    std::erase_if(idle, [&](BlockId id) {
      const bool old = ageOf(id) * count >= totalAge;
      if (old) releaseSegment(id);
      return old;
    });
  }
}

void CachingAllocator::releaseSegment(BlockId id) {
  delist(id);
  reserved_ -= blocks_[id].bytes;
  dropBlock(id);
}

bool CachingAllocator::reserve(int64_t bytes) {
  if (bytes > capacity_ - reserved_) return false;
  reserved_ += bytes;
  taken_ = saturatingAdd(taken_, bytes);
  peakReserved_ = std::max(peakReserved_, reserved_);
  return true;
}

CachingAllocator::BlockId CachingAllocator::newBlock(const Block& block) {
  if (spare_ == kNoBlock) {
    blocks_.push_back(block);
    return static_cast<BlockId>(blocks_.size() - 1);
  }
  const BlockId id = std::exchange(spare_, blocks_[spare_].next);
  blocks_[id] = block;
  return id;
}

void CachingAllocator::dropBlock(BlockId id) {
  blocks_[id].state = State::Unused;
  blocks_[id].next = std::exchange(spare_, id);
}

uint64_t CachingAllocator::newAddress(int64_t bytes) {
  return order_ == AddressOrder::Falling ? frontier_ -= bytes : std::exchange(frontier_, frontier_ + bytes);
}

CachingAllocator::BlockId CachingAllocator::splitOff(BlockId id, int64_t bytes) {
  Block rest = blocks_[id];
  rest.bytes -= bytes;
  rest.address += bytes;
  rest.previous = id;
  const BlockId restId = newBlock(rest);
  if (rest.next != kNoBlock) blocks_[rest.next].previous = restId;
  blocks_[id].next = restId;
  blocks_[id].bytes = bytes;
  return restId;
}

void CachingAllocator::absorbNext(BlockId id) {
  Block& block = blocks_[id];
  const BlockId gone = block.next;
  block.bytes += blocks_[gone].bytes;
  block.next = blocks_[gone].next;
  if (block.next != kNoBlock) blocks_[block.next].previous = id;
  dropBlock(gone);
}

CachingAllocator::BlockId CachingAllocator::mergeFree(BlockId id) {
  const BlockId previous = blocks_[id].previous;
  const BlockId next = blocks_[id].next;
  blocks_[id].state = State::Free;
  if (blocks_[next].state == State::Free) {
    delist(next);
    absorbNext(id);
  }
  if (blocks_[previous].state != State::Free) return id;
  delist(previous);
  absorbNext(previous);
  return previous;
}

int64_t CachingAllocator::releasableBytes(const Block& block) const {
  if (!settings_.expandableSegments) return block.isWhole() ? block.bytes : 0;
  const int64_t page = pageBytes(block.pool);
  return block.bytes < page ? 0 : (block.bytes - bytesBeforePage(block)) / page * page;
}

void CachingAllocator::enlist(BlockId id) {
  Block& block = blocks_[id];
  block.freedAt = largeSearches_;
  releasable_ += releasableBytes(block);
  pools_[block.pool].free.insert({block.bytes, block.address, id});
}

void CachingAllocator::delist(BlockId id) {
  const Block& block = blocks_[id];
  releasable_ -= releasableBytes(block);
  FreeList& list = pools_[block.pool].free;
  list.erase(list.find({block.bytes, block.address, id}));
}

}  // namespace memplan
