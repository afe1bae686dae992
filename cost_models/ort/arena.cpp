#include "cost_models/ort/arena.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

constexpr int64_t kSmallestBackOff = 8 * kKiB;

/// The runtime multiplies in 32-bit floats, and the rounding shows in the sizes that it asks for.
int64_t backOff(int64_t bytes) { return Arena::rounded(static_cast<int64_t>(static_cast<float>(bytes) * 0.9F)); }

}  // namespace

Arena::Arena(const ArenaConfig& config, int64_t capacity)
    : config_(config),
      capacity_(capacity),
      nextRegionBytes_(rounded(std::min(config.initialChunkBytes, config.limit))) {}

void Arena::clearTag(Tag tag) {
  size_t kept = 0;
  for (FreeChunk chunk : free_) {
    if (chunk.tag == tag) chunk.tag = kUntagged;
    if (kept > 0 && free_[kept - 1].end() == chunk.address && free_[kept - 1].tag == chunk.tag) {
      free_[kept - 1].bytes += chunk.bytes;
    } else {
      free_[kept++] = chunk;
    }
  }
  free_.resize(kept);
}

void Arena::shrink() {
  heldBeforeShrink_ = peakHeldBytes();
  std::erase_if(regions_, [this](const Chunk& region) {
    const auto isInside = [&](const Chunk& chunk) {
      return chunk.address >= region.address && chunk.address < region.end();
    };
    int64_t freeBytes = 0;
    for (const FreeChunk& chunk : free_) freeBytes += isInside(chunk) ? chunk.bytes : 0;
    const bool isKept = region.address == 0 && config_.strategy == ExtendStrategy::NextPowerOfTwo;
    if (isKept || freeBytes < region.bytes) return false;
    llvm::erase_if(free_, isInside);
    arenaBytes_ -= region.bytes;
    return true;
  });
  nextRegionBytes_ = config_.initialGrowthBytes;
}

bool Arena::reserve(int64_t bytes) {
  if (!driverHas(bytes)) return false;
  arenaBytes_ += bytes;
  return true;
}

bool Arena::growDirectTo(int64_t bytes) {
  if (!driverHas(bytes - directBytes_)) return false;
  directBytes_ = std::max(directBytes_, bytes);
  return true;
}

std::vector<int64_t> Arena::regionSizes() const {
  std::vector<int64_t> sizes;
  sizes.reserve(regions_.size());
  for (const Chunk& region : regions_) sizes.push_back(region.bytes);
  return sizes;
}

void Arena::forgetHolesBelow(int64_t bytes, size_t keptCount) {
  const auto isSmall = [&](const FreeChunk& chunk) { return chunk.bytes < bytes; };
  for (size_t count = std::ranges::count_if(free_, isSmall); count > keptCount; --count)
    free_.erase(std::ranges::min_element(free_, {}, &FreeChunk::bytes));
}

bool Arena::presize(int64_t bytes) {
  const Chunk region = allocate(bytes, kUntagged);
  if (region) free(region, kUntagged);
  return static_cast<bool>(region);
}

int64_t Arena::largestFreeBytes(Tag tag) const {
  int64_t most = 0;
  for (const FreeChunk& chunk : free_)
    if (chunk.tag == tag) most = std::max(most, chunk.bytes);
  return most;
}

int64_t Arena::mostAvailable(Tag tag) const {
  return std::max({roomBytes(), largestFreeBytes(tag), largestFreeBytes(kUntagged)});
}

bool Arena::extend(int64_t bytes) {
  const int64_t room = roomUnderLimit();
  if (bytes > room) return false;
  int64_t regionBytes = chooseRegionBytes(bytes, room);
  if (heldBackBytes_ > 0 && regionBytes > roomBytes() - heldBackBytes_) {
    wasCutShort_ = true;
    const int64_t given = driverHas(regionBytes) ? regionBytes : surelyAvailable(roomBytes());
    regionBytes = std::min(given, roomBytes() - heldBackBytes_) & ~int64_t{255};
    if (regionBytes < bytes) return false;
  }
  while (!driverHas(regionBytes)) {
    wasCutShort_ = true;
    regionBytes = backOff(regionBytes);
    if (regionBytes < bytes || regionBytes < kSmallestBackOff) return false;
  }
  const Chunk region{.address = regions_.empty() ? 0 : regions_.back().end() + 1, .bytes = regionBytes};
  if (regionBytes > kInfinity / 2 - region.address) return false;
  regions_.push_back(region);
  free_.push_back({region, kUntagged});
  arenaBytes_ += regionBytes;
  return true;
}

int64_t Arena::chooseRegionBytes(int64_t bytes, int64_t room) {
  if (config_.strategy == ExtendStrategy::SameAsRequested) return bytes;
  const bool wasLargeEnough = bytes <= nextRegionBytes_;
  while (nextRegionBytes_ < bytes) nextRegionBytes_ = saturatingMul(nextRegionBytes_, 2);
  const int64_t regionBytes = std::min(nextRegionBytes_, room);
  if (wasLargeEnough) nextRegionBytes_ = std::min(saturatingMul(nextRegionBytes_, 2), config_.maxExtendBytes);
  return regionBytes;
}

}  // namespace memplan
