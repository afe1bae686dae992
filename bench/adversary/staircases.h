#pragma once

#include "bench/adversary/moves.h"

namespace memplan::adversary {

/// Where memory leaks, a pattern that is a little larger than the last cannot use its place, and takes a new region.
/// A staircase of such patterns uses up any device.
class Staircases {
 public:
  /// It takes this many to try every kind.
  static constexpr size_t kKinds = 4;

  Staircases(const Target& runtime, ShapeSource& source, int64_t capacity)
      : runtime_(runtime), source_(source), capacity_(capacity) {}

  /// Each step twice, since a pattern is used from its second run on. It adds the runs that it tries to `runs`.
  Move next(const Process& start, size_t& runs);

 private:
  double patternOf(const Point& shape) { return static_cast<double>(runtime_.patternBytes(source_.sized(shape))); }
  Point fittingRegion(int64_t region);
  Point nextTop();
  std::map<double, Point> stepsBelow(const Point& top);

  const Target& runtime_;
  ShapeSource& source_;
  int64_t capacity_;
  size_t made_ = 0;
};

}  // namespace memplan::adversary
