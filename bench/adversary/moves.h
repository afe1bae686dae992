#pragma once

#include "bench/adversary/shape_source.h"
#include "bench/adversary/target.h"

namespace memplan::adversary {

/// A few shapes, to be run one after the other.
using Move = std::vector<Point>;

/// Draws the moves that harm an allocator with a cache of patterns.
class MoveMaker {
 public:
  MoveMaker(const Target& runtime, ShapeSource& source);

  /// Whether nearly all shapes share one key, so that a process keeps its first run's pattern for good.
  bool hasOnePattern() const { return hasOnePattern_; }

  /// Mostly a shape that records a pattern, and then another with its key, which runs beside that pattern's block.
  Move fresh();
  /// With one of its shapes nudged. Those that shared a key with it still do, where they can.
  Move varied(Move move);

 private:
  Point heavy() { return source_.chance(0.15) ? source_.worstShape() : source_.heavyShape(); }
  Point atAnEdge();
  Point drawn(double heavyShare);
  std::optional<Point> withKey(const Point& shape, int64_t key) const;

  const Target& runtime_;
  ShapeSource& source_;
  bool hasPatterns_;
  bool hasOnePattern_ = false;
};

}  // namespace memplan::adversary
