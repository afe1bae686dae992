#pragma once

#include <cstdint>
#include <vector>

#include "core/program.h"

namespace memplan {

/// A buffer that is alive from `start` up to, but not at, `end`.
struct PackItem {
  uint32_t start = 0;
  uint32_t end = 0;
  int64_t bytes = 0;
};

/// Fixed offsets in one block, such that buffers that are alive together never overlap.
struct Packing {
  std::vector<int64_t> offsets;  ///< One for each item.
  int64_t bytes = 0;             ///< The block's size.
  int64_t lowerBound = 0;        ///< The live peak, which no packing can beat.
};

/// A few milliseconds of search, since a plan packs hundreds of shapes.
constexpr int64_t kDefaultPlacements = 8'000;

/// First fit, largest first; then again with the buffers that stuck out moved forward, until the live peak is met
/// or `placements` are spent. The first pass always completes. The same input gives the same answer.
Packing packBuffers(const std::vector<PackItem>& items, int64_t placements = kDefaultPlacements);

/// The lifetime of each of the program's buffers, with a size of 0.
std::vector<PackItem> lifetimesOf(const AllocationProgram& program);

}  // namespace memplan
