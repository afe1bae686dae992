#include "cost_models/torch/allocator/caching_allocator.h"

namespace memplan {
namespace {

/// Stands for the device's size where there is no budget.
constexpr int64_t kEndlessDeviceBytes = int64_t{1} << 48;

}  // namespace

FreeList::Place CachingAllocator::sparingTheGrowingEnd(const FreeList& list, FreeList::Place best) const {
  const auto reach = [&](FreeList::Place place) {
    const Block& following = blocks_[blocks_[list[place].block].next];
    return list[place].bytes + (following.state == State::Hole ? following.bytes : 0);
  };
  for (auto next = list.after(best); !list.atEnd(next) && reach(next) < reach(best); next = list.after(next)) {
    best = next;
  }
  return best;
}

/// The first hole from which, with the free block before it, free blocks and holes add up to `bytes`.
CachingAllocator::BlockId CachingAllocator::findRoom(uint32_t pool, int64_t bytes) {
  const auto isRoom = [&](BlockId id) { return blocks_[id].state == State::Free || blocks_[id].state == State::Hole; };
  for (const BlockId hole : pools_[pool].holes) {
    int64_t room = 0;
    BlockId id = isRoom(blocks_[hole].previous) ? blocks_[hole].previous : hole;
    for (; room < bytes && isRoom(id); id = blocks_[id].next) room += blocks_[id].bytes;
    if (room >= bytes) return hole;
  }
  const int64_t page = pageBytes(pool);
  const int64_t total = std::min(totalBytes_, kEndlessDeviceBytes);
  const int64_t rangeBytes = roundUp(std::max(total + total / 8, bytes), page);
  // A range starts on a multiple of its page size, so that an address alone tells where pages begin.
  const uint64_t address = newAddress(rangeBytes + page) / page * page + page;
  const BlockId hole = newBlock({.bytes = rangeBytes, .address = address, .pool = pool});
  addHole(hole);
  return hole;
}

CachingAllocator::BlockId CachingAllocator::mapRoom(uint32_t pool, int64_t bytes) {
  for (BlockId hole = findRoom(pool, bytes);;) {
    const Block& before = blocks_[blocks_[hole].previous];
    const int64_t missing = bytes - (before.state == State::Free ? before.bytes : 0);
    // Only under max_split_size_mb can a block that is large enough have been passed over.
    if (missing <= 0) {
      delist(blocks_[hole].previous);
      return blocks_[hole].previous;
    }
    const int64_t mapped = std::min(roundUp(missing, pageBytes(pool)), blocks_[hole].bytes);
    if (!reserve(mapped)) return kNoBlock;
    removeHole(hole);
    if (mapped < blocks_[hole].bytes) addHole(splitOff(hole, mapped));
    const BlockId id = mergeFree(hole);
    if (blocks_[id].bytes >= bytes) return id;
    enlist(id);
    hole = blocks_[id].next;
  }
}

void CachingAllocator::unmapPages(BlockId id) {
  const int64_t lead = bytesBeforePage(blocks_[id]);
  const int64_t unmapped = releasableBytes(blocks_[id]);
  if (unmapped <= 0) return;
  delist(id);
  if (lead > 0) {
    const BlockId pages = splitOff(id, lead);
    enlist(id);
    id = pages;
  }
  if (unmapped < blocks_[id].bytes) enlist(splitOff(id, unmapped));
  reserved_ -= unmapped;

  if (blocks_[blocks_[id].next].state == State::Hole) {
    removeHole(blocks_[id].next);
    absorbNext(id);
  }
  if (blocks_[blocks_[id].previous].state == State::Hole) {
    id = blocks_[id].previous;
    removeHole(id);
    absorbNext(id);
  }
  blocks_[id].isWhole() ? dropBlock(id) : addHole(id);
}

void CachingAllocator::addHole(BlockId id) {
  blocks_[id].state = State::Hole;
  std::vector<BlockId>& holes = pools_[blocks_[id].pool].holes;
  const auto isBelow = [&](BlockId other) { return blocks_[other].address < blocks_[id].address; };
  holes.insert(std::partition_point(holes.begin(), holes.end(), isBelow), id);
}

void CachingAllocator::removeHole(BlockId id) { std::erase(pools_[blocks_[id].pool].holes, id); }

}  // namespace memplan
