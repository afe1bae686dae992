#include "planner/advice.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {

std::vector<Growth> measureGrowth(const Domain& domain, const Point& worst, const ProgramSizer& sizer) {
  const ShapeSet shapes(domain);
  std::vector<Growth> growth;
  for (size_t i = 0; i < worst.size(); ++i) {
    const IntSet& values = domain.dimensions[i].values;
    Point smaller = worst;
    smaller[i] = values.atOrBelow(worst[i] / 2).value_or(values.hull().lo);
    if (smaller != worst && shapes.contains(smaller))
      growth.push_back({i, smaller[i], sizer.at(smaller).peakLiveBytes});
  }
  return growth;
}

std::optional<SizeLimit> findSizeLimit(RangeJudge& judge, const Domain& domain, llvm::ArrayRef<Growth> growth,
                                       int64_t capacity) {
  std::vector<Growth> candidates = growth;
  llvm::erase_if(candidates, [&](const Growth& g) { return domain.dimensions[g.dimension].role == AxisRole::Batch; });
  if (candidates.empty()) return std::nullopt;
  const size_t heaviest = std::min_element(candidates.begin(), candidates.end(), [](const Growth& a, const Growth& b) {
                            return a.liveBytes < b.liveBytes;
                          })->dimension;
  SizeLimit limit{.dimensions = {heaviest}};
  const auto height = domain.find(AxisRole::Height);
  const auto width = domain.find(AxisRole::Width);
  if (height && width && (heaviest == height || heaviest == width)) limit.dimensions = {*height, *width};
  IntSet values;
  int64_t least = 0;
  for (const size_t dimension : limit.dimensions) {
    values.add(domain.dimensions[dimension].values);
    least = std::max(least, domain.dimensions[dimension].values.hull().lo);
  }
  const auto partUpTo = [&](int64_t most) {
    Domain part = domain;
    for (const size_t dimension : limit.dimensions) part = part.within(dimension, {0, most});
    return part;
  };
  const RangeJudge::Limit found =
      judge.largestThatFits(values.within({least, values.hull().hi - 1}), partUpTo, capacity);
  limit.value = found.value;
  limit.tuned = judge.runtime().wantsRegion();
  return found.value > 0 ? std::optional(limit) : std::nullopt;
}

DeviceAdvice findSmallestDevice(RangeJudge& judge, const Domain& domain, bool stopsAtLeak) {
  std::vector<const Device*> cards;
  for (const Device& device : listedDevices())
    if (device.kind == Device::Kind::Card) cards.push_back(&device);
  llvm::stable_sort(cards, [](const Device* a, const Device* b) { return a->totalBytes < b->totalBytes; });
  for (const Device* card : cards) {
    const int64_t capacity = Budget::of(*card).capacityFor(judge.runtime());
    auto needs = judge.judge(domain, capacity, Effort::Quick);
    if (needs && needs->fits) needs = judge.judge(domain, capacity, Effort::Full);
    if (!needs) continue;
    if (needs->fits) return {.card = card};
    if (stopsAtLeak && needs->reserved.fails && needs->reserved.order.isLeak(judge.runtime())) return {.metLeak = true};
  }
  return {};
}

}  // namespace memplan
