#include "cost_models/packing/packer.h"

#include <random>

#include "core/error.h"
#include "core/limits.h"
#include "cost_models/packing/occupancy.h"

namespace memplan {
namespace {

/// A packing this close to the live peak is not worth another pass.
constexpr int64_t kCloseEnoughParts = 1000;

struct RankedItem {
  double urgency;
  uint32_t index;

  bool operator<(const RankedItem& other) const {
    return urgency != other.urgency ? urgency > other.urgency : index < other.index;
  }
};

int64_t livePeakOf(const std::vector<PackItem>& items, uint32_t duration) {
  std::vector<int64_t> change(size_t{duration} + 1);
  for (const PackItem& item : items) {
    change[item.start] = checkedAdd(change[item.start], item.bytes);
    change[item.end] = checkedAdd(change[item.end], -item.bytes);
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const int64_t bytes : change) {
    live = checkedAdd(live, bytes);
    peak = std::max(peak, live);
  }
  return peak;
}

}  // namespace

Packing packBuffers(const std::vector<PackItem>& items, int64_t placements) {
  uint32_t duration = 1;
  std::vector<RankedItem> order;
  for (uint32_t i = 0; i < items.size(); ++i) {
    duration = std::max(duration, items[i].end);
    if (items[i].bytes > 0 && items[i].start < items[i].end) order.push_back({static_cast<double>(items[i].bytes), i});
  }
  Packing best{.bytes = kInfinity, .lowerBound = livePeakOf(items, duration)};
  if (best.lowerBound > limits::kBytes) throw Overflow();

  Occupancy occupancy(duration);
  std::vector<int64_t> offsets(items.size());
  std::minstd_rand random;
  while (true) {
    std::sort(order.begin(), order.end());
    int64_t top = 0;
    for (const RankedItem& ranked : order) {
      offsets[ranked.index] = occupancy.place(items[ranked.index]);
      top = std::max(top, offsets[ranked.index] + items[ranked.index].bytes);
      if (top > 2 * limits::kBytes) throw Overflow();
    }
    if (top < best.bytes) {
      best.bytes = top;
      best.offsets = offsets;
    }
    placements -= std::ssize(order);
    if (placements < std::ssize(order) || best.bytes - best.lowerBound <= best.lowerBound / kCloseEnoughParts) break;

    // The random share keeps the search out of cycles.
    const int64_t target = best.bytes - (best.bytes - best.lowerBound + 3) / 4;
    for (RankedItem& ranked : order) {
      if (offsets[ranked.index] + items[ranked.index].bytes <= target) continue;
      ranked.urgency *= 1 + static_cast<double>(random()) / std::minstd_rand::max();
    }
    occupancy.clear();
  }
  return best;
}

std::vector<PackItem> lifetimesOf(const AllocationProgram& program) {
  // Time advances only where an allocation follows a release, which keeps the same overlaps in fewer moments.
  std::vector<PackItem> items(program.buffers.size());
  uint32_t now = 0;
  bool released = false;
  for (const Event& event : program.events) {
    if (event.allocates && released) ++now;
    released = !event.allocates;
    (event.allocates ? items[event.buffer].start : items[event.buffer].end) = event.allocates ? now : now + 1;
  }
  for (PackItem& item : items) {
    if (item.end == 0) item.end = now + 1;
  }
  return items;
}

}  // namespace memplan
