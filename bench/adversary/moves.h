#pragma once

#include "bench/adversary/shape_source.h"
#include "cost_models/runtime.h"

namespace memplan {

/// A few shapes, to be run one after the other.
using Move = std::vector<Point>;

/// Draws the moves that harm an allocator with a cache of layouts.
class MoveMaker {
 public:
  MoveMaker(const Runtime& runtime, ShapeSource& source);

  /// Whether nearly all shapes share one key, so that a process keeps its first run's layout for good.
  bool hasOneLayout() const { return hasOneLayout_; }

  /// Mostly a shape that records a layout, and then another with its key, which runs beside that layout's block.
  Move fresh();
  /// With one of its shapes nudged. Those that shared a key with it still do, where they can.
  Move varied(Move move);

 private:
  Point heavy() { return source_.chance(0.15) ? source_.worstShape() : source_.heavyShape(); }
  Point atAnEdge();
  Point drawn(double heavyShare);
  std::optional<Point> withKey(const Point& shape, int64_t key) const;

  const Runtime& runtime_;
  ShapeSource& source_;
  bool hasLayouts_;
  bool hasOneLayout_ = false;
};

}  // namespace memplan
