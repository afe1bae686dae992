#include "cost_models/shapes/shape_draws.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace memplan {

std::optional<std::vector<Point>> listShapes(const std::vector<ShapeRange>& ranges, size_t most) {
  std::vector<Point> all;
  for (const ShapeRange& range : ranges) {
    const auto shapes = ShapeSet(range.domain).listAll(most - all.size());
    if (!shapes) return std::nullopt;
    all.insert(all.end(), shapes->rbegin(), shapes->rend());
  }
  return all;
}

ShapeDraws::ShapeDraws(const std::vector<ShapeRange>& ranges) : ranges_(ranges) {
  for (const ShapeRange& range : ranges) sets_.emplace_back(range.domain);
}

Point ShapeDraws::next() {
  // How far below its top each dimension may lie, in turn.
  constexpr double kReaches[] = {0.02, 0.05, 0.1, 0.1, 0.2, 0.2, 0.4, 1};
  constexpr double kShortBatchShare = 0.25;
  const size_t place = drawn_ % ranges_.size();
  const size_t round = drawn_++ / ranges_.size();
  const ShapeRange& range = ranges_[place];
  if (round == 0 || range.heaviest.empty()) return range.heaviest;

  const Box box = range.domain.box();
  const auto batch = range.domain.find(AxisRole::Batch);
  const bool isLopsided = round % 2 == 0;
  const bool shortensBatch = fraction() < kShortBatchShare ||
                             std::ranges::count_if(box, [](Interval values) { return !values.isPoint(); }) == 1;
  size_t loose = random_() % box.size();
  if (loose == batch) loose = random_() % box.size();
  const double reach = kReaches[round / 2 % std::size(kReaches)];
  Point target = upperCorner(box);
  for (size_t i = 0; i < box.size(); ++i) {
    const double share = fraction() * fraction();
    const double below = !isLopsided ? reach * fraction() : i == loose ? 1 - share : reach * share;
    if (i != batch || shortensBatch) target[i] -= std::llround(static_cast<double>(box[i].hi - box[i].lo) * below);
  }
  return sets_[place].near(target).value_or(range.heaviest);
}

Point ShapeDraws::around(const Point& shape, double share) {
  // Mostly upwards, where more is live.
  constexpr double kDownwards = 0.35;
  const ShapeSet& shapes = *llvm::find_if(sets_, [&](const ShapeSet& set) { return set.contains(shape); });
  Point target = shape;
  for (int64_t& size : target) size += std::llround(static_cast<double>(size) * share * 2 * (fraction() - kDownwards));
  return shapes.near(target).value_or(shape);
}

}  // namespace memplan
