#include "bench/adversary/moves.h"

#include <cmath>

namespace memplan::adversary {

MoveMaker::MoveMaker(const Target& runtime, ShapeSource& source)
    : runtime_(runtime), source_(source), hasPatterns_(runtime.patternKey(source.worstShape()).has_value()) {
  constexpr int kDraws = 16;
  const auto key = runtime.patternKey(source.worstShape());
  int same = 0;
  for (int draw = 0; draw < kDraws && hasPatterns_; ++draw)
    same += runtime.patternKey(source.anyShape()) == key ? 1 : 0;
  hasOnePattern_ = same == kDraws;
}

/// Keys are XORs of dimensions, so flipping the bits that differ in one dimension mostly gives the key.
std::optional<Point> MoveMaker::withKey(const Point& shape, int64_t key) const {
  const int64_t flips = *runtime_.patternKey(shape) ^ key;
  if (flips == 0) return shape;
  std::optional<Point> nearest;
  double leastChange = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    Point other = shape;
    other[i] ^= flips;
    const double change = static_cast<double>(std::abs(other[i] - shape[i])) / static_cast<double>(shape[i] + 1);
    if ((nearest && change >= leastChange) || !source_.contains(other) || runtime_.patternKey(other) != key) continue;
    nearest = std::move(other);
    leastChange = change;
  }
  return nearest;
}

/// Regions are powers of two. A request just under one leaves nothing of it, and one just over it wastes half the next.
Point MoveMaker::atAnEdge() {
  const Point shape = source_.chance(0.5) ? source_.worstShape() : source_.heavyShape();
  const SizedRun& run = source_.sized(shape);
  const auto bytes =
      static_cast<double>(hasPatterns_ && source_.chance(0.4) ? runtime_.patternBytes(run) : largestBufferOf(run));
  const double edge =
      std::exp2(std::floor(std::log2(bytes + 1)) - std::floor(3 * source_.fraction() * source_.fraction()));
  return source_.scaled(shape, edge / (bytes + 1), source_.chance(0.5) ? 1 : 0);
}

Point MoveMaker::drawn(double heavyShare) {
  if (source_.chance(0.2)) return atAnEdge();
  if (source_.chance(0.1)) {
    const Point shape = heavy();
    return source_.scaled(shape, std::sqrt(source_.fraction()), 1);
  }
  return source_.chance(heavyShare) ? heavy() : source_.anyShape();
}

Move MoveMaker::fresh() {
  constexpr int kTries = 8;
  if (!hasPatterns_) return {drawn(0.5)};
  if (source_.chance(0.85)) {
    const Point runner = drawn(0.6);
    for (int attempt = 0; attempt < kTries; ++attempt)
      if (const auto recorder = withKey(drawn(0.4), *runtime_.patternKey(runner))) return {*recorder, runner};
  }
  return Move(source_.chance(0.3) ? 1 : 2, drawn(0.3));
}

Move MoveMaker::varied(Move move) {
  constexpr int kTries = 6;
  // The first runs of a long move shape the process most.
  const Point old = move[source_.below(source_.chance(0.6) ? std::min<size_t>(move.size(), 2) : move.size())];
  const double reach = source_.fraction();
  const Point moved = source_.nudged(old, 0.01 + 0.25 * reach * reach);
  const auto oldKey = runtime_.patternKey(old);
  const auto newKey = runtime_.patternKey(moved);
  for (Point& shape : move) {
    if (shape == old) {
      shape = moved;
    } else if (oldKey != newKey && runtime_.patternKey(shape) == oldKey) {
      std::optional<Point> partner = withKey(shape, *newKey);
      for (int attempt = 1; attempt < kTries && !partner; ++attempt)
        partner = withKey(source_.nudged(shape, 0.03 * attempt), *newKey);
      if (partner) shape = *partner;
    }
  }
  return move;
}

}  // namespace memplan::adversary
