#include "bench/adversary/shape_samples.h"

#include <cmath>

namespace memplan::adversary {
namespace {

int64_t between(int64_t from, int64_t to, double share) {
  return from + std::llround(static_cast<double>(to - from) * share);
}

}  // namespace

ShapeSamples::ShapeSamples(const Domain& domain, const Point& worst, const ProgramSizer& sizer)
    : ShapeSource(sizer), shapes_(domain), box_(domain.box()), worst_(worst), batch_(domain.find(AxisRole::Batch)) {}

Point ShapeSamples::drawn(double share, bool anyBatch) {
  // Under a constraint the heavy shapes lie along its edge, which the worst shape's corner would miss.
  Point target = upperCorner(box_);
  for (size_t i = 0; i < target.size(); ++i)
    if (i != batch_ || anyBatch) target[i] = between(box_[i].hi, box_[i].lo, share * fraction());
  return near(target);
}

Point ShapeSamples::heavyShape() {
  const double share = std::pow(fraction(), 3);
  return drawn(share, chance(0.15));
}

Point ShapeSamples::anyShape() {
  const double draw = fraction();
  const double share = chance(0.5) ? draw * draw : std::min(1.5 * draw, 1.0);
  return drawn(share, chance(0.4));
}

Point ShapeSamples::withBatch(Point shape, int64_t batch) const {
  if (batch_) shape[*batch_] = std::clamp(batch, box_[*batch_].lo, box_[*batch_].hi);
  return near(shape);
}

Point ShapeSamples::nudged(Point shape, double share) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (chance(i == batch_ ? 0.3 : 0.7)) {
      // Rounding at random lets small sizes move too.
      const double change = static_cast<double>(shape[i]) * share * (2 * fraction() - 1);
      shape[i] += static_cast<int64_t>(std::floor(change + fraction()));
    }
    shape[i] = std::clamp(shape[i], box_[i].lo, box_[i].hi);
  }
  return near(shape);
}

std::optional<std::vector<const SizedRun*>> ShapeSamples::all(size_t most) {
  const auto points = shapes_.listAll(most);
  if (!points) return std::nullopt;
  std::vector<const SizedRun*> runs;
  for (const Point& point : *points) runs.push_back(&sized(point));
  return runs;
}

std::vector<const SizedRun*> ShapeSamples::ladder(size_t rungs, bool growsBatch) {
  std::vector<const SizedRun*> runs;
  for (size_t rung = 0; rung < rungs; ++rung) {
    Point target = worst_;
    for (size_t i = 0; i < target.size(); ++i) {
      if (i == batch_ && !growsBatch) continue;
      target[i] = between(box_[i].lo, worst_[i],
                          static_cast<double>(rung + (rungs == 1 ? 1 : 0)) / std::max<double>(rungs - 1, 1));
    }
    const SizedRun* run = &sized(near(target));
    if (runs.empty() || runs.back() != run) runs.push_back(run);
  }
  return runs;
}

const SizedRun& ShapeSamples::draw(double share) { return sized(drawn(share, chance(0.25))); }

const SizedRun& ShapeSamples::around(Point point, double share) {
  for (size_t i = 0; i < point.size(); ++i) {
    if (i != batch_) point[i] += std::llround(static_cast<double>(point[i]) * share * (2 * fraction() - 0.7));
    point[i] = std::clamp(point[i], box_[i].lo, box_[i].hi);
  }
  return sized(near(point));
}

const SizedRun* ShapeSamples::collidingWith(const SizedRun& first, double share, const Target& runtime) {
  constexpr int64_t kReach = 64;
  const auto key = runtime.patternKey(first.point);
  if (!key) return nullptr;
  const auto collides = [&](const Point& point) {
    return point != first.point && shapes_.contains(point) && runtime.patternKey(point) == key;
  };
  for (const bool shortensBatch : {false, true}) {
    Point start = first.point;
    for (size_t i = 0; i < start.size(); ++i) {
      const auto cut = std::max<int64_t>(1, std::llround(static_cast<double>(start[i]) * share));
      if (i != batch_ || shortensBatch) start[i] = std::max(start[i] - cut, box_[i].lo);
    }
    start = shapes_.near(start).value_or(start);
    for (int64_t step = 0; step <= 2 * kReach; ++step) {
      for (size_t i = 0; i < start.size(); ++i) {
        Point point = start;
        point[i] += step % 2 == 0 ? step / 2 : -(step + 1) / 2;
        if ((i != batch_ || step == 0) && collides(point)) return &sized(point);
      }
    }
  }
  return nullptr;
}

}  // namespace memplan::adversary
