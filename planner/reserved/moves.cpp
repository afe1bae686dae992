#include "planner/reserved/moves.h"

#include <bit>
#include <set>

#include "core/byte_size.h"

namespace memplan {

MoveMaker::MoveMaker(const Runtime& runtime, ShapeSource& source)
    : runtime_(runtime), source_(source), hasLayouts_(runtime.layoutKey(source.worstShape()).has_value()) {
  constexpr int kDraws = 16;
  const auto key = runtime.layoutKey(source.worstShape());
  int same = 0;
  for (int draw = 0; draw < kDraws && hasLayouts_; ++draw) same += runtime.layoutKey(source.anyShape()) == key ? 1 : 0;
  hasOneLayout_ = same == kDraws;
}

/// Keys are XORs of dimensions, so flipping the bits that differ in one dimension mostly gives the key.
std::optional<Point> MoveMaker::withKey(const Point& shape, int64_t key) const {
  const int64_t flips = *runtime_.layoutKey(shape) ^ key;
  if (flips == 0) return shape;
  std::optional<Point> nearest;
  double leastChange = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    Point other = shape;
    other[i] ^= flips;
    const double change = static_cast<double>(std::abs(other[i] - shape[i])) / static_cast<double>(shape[i] + 1);
    if ((nearest && change >= leastChange) || !source_.contains(other) || runtime_.layoutKey(other) != key) continue;
    nearest = std::move(other);
    leastChange = change;
  }
  return nearest;
}

Move MoveMaker::fresh() {
  constexpr int kTries = 8;
  const auto shape = [&](double heavyShare) { return source_.chance(heavyShare) ? heavy() : source_.anyShape(); };
  if (!hasLayouts_) return {shape(0.5)};
  if (source_.chance(0.85)) {
    const Point runner = shape(0.6);
    for (int attempt = 0; attempt < kTries; ++attempt)
      if (const auto recorder = withKey(shape(0.4), *runtime_.layoutKey(runner))) return {*recorder, runner};
  }
  return Move(source_.chance(0.3) ? 1 : 2, shape(0.3));
}

Move MoveMaker::varied(Move move) {
  constexpr int kTries = 6;
  // The first runs of a long move shape the process most.
  const Point old = move[source_.below(source_.chance(0.6) ? std::min<size_t>(move.size(), 2) : move.size())];
  const double reach = source_.fraction();
  const Point moved = source_.nudged(old, 0.01 + 0.25 * reach * reach);
  const auto oldKey = runtime_.layoutKey(old);
  const auto newKey = runtime_.layoutKey(moved);
  for (Point& shape : move) {
    if (shape == old) {
      shape = moved;
    } else if (oldKey != newKey && runtime_.layoutKey(shape) == oldKey) {
      std::optional<Point> partner = withKey(shape, *newKey);
      for (int attempt = 1; attempt < kTries && !partner; ++attempt)
        partner = withKey(source_.nudged(shape, 0.03 * attempt), *newKey);
      if (partner) shape = *partner;
    }
  }
  return move;
}

Point MoveMaker::withLayoutJustUnder(double bytes) {
  constexpr int kDraws = 12, kNudges = 12;
  const int64_t weights = runtime_.program().weightBytes();
  const SizedRun& worst = source_.sized(source_.worstShape());
  // A layout is nearly in proportion to the live bytes, which cost less to find.
  const double wanted =
      bytes * static_cast<double>(worst.peakLiveBytes - weights) / static_cast<double>(runtime_.layoutBytes(worst) + 1);
  const auto missOf = [&](const Point& shape) {
    const double excess = static_cast<double>(source_.sized(shape).peakLiveBytes - weights) - wanted;
    return excess > 0 ? 2 * excess : -excess;
  };
  Point best = worst.point;
  for (int i = 0; i < kDraws + kNudges; ++i) {
    const Point other = i < kDraws ? source_.anyShape() : source_.nudged(best, std::min(missOf(best) / wanted, 0.5));
    if (missOf(other) < missOf(best)) best = other;
  }
  return best;
}

/// Regions are powers of two, and a layout just under one leaves nothing of it.
Point MoveMaker::topOfStaircase() {
  const size_t kind = staircases_++ % 4;
  if (kind == 0) return source_.worstShape();
  if (kind == 2) return source_.chance(0.5) ? source_.heavyShape() : source_.anyShape();
  const int64_t most = runtime_.layoutBytes(source_.sized(source_.worstShape()));
  const uint64_t power = std::bit_floor(static_cast<uint64_t>(most) + 1);
  const uint64_t region = kind == 1 ? std::min<uint64_t>(power, kGiB) : power >> source_.below(3);
  return withLayoutJustUnder(static_cast<double>(region + 1) * (1 - 0.1 * source_.fraction()));
}

Move MoveMaker::staircase(int64_t capacity) {
  constexpr double kMostSteps = 400;
  const Point top = topOfStaircase();
  // Each step takes a region, and regions stop growing at a gibibyte.
  const auto steps =
      static_cast<size_t>(std::min(static_cast<double>(capacity / kGiB) * (1 + source_.fraction()) + 6, kMostSteps));
  double spread = 0.02 + 0.15 * source_.fraction() * source_.fraction();
  std::map<int64_t, Point> byLayout;
  std::set<int64_t> keys;
  for (size_t attempt = 0; attempt < 4 * steps && byLayout.size() < steps; ++attempt) {
    const Point shape = source_.nudged(top, spread);
    const int64_t key = *runtime_.layoutKey(shape);
    if (!keys.contains(key) && byLayout.emplace(runtime_.layoutBytes(source_.sized(shape)), shape).second) {
      keys.insert(key);
    } else {
      spread = std::min(spread * (1 + 0.8 / static_cast<double>(steps)), 0.5);
    }
    source_.trim();
  }
  Move move;
  for (const auto& [bytes, shape] : byLayout) move.insert(move.end(), 2, shape);
  move.insert(move.end(), {source_.worstShape(), source_.heavyShape(), source_.heavyShape()});
  for (Point& shape : fresh()) move.push_back(std::move(shape));
  return move;
}

}  // namespace memplan
