#pragma once

#include "core/shape_set.h"
#include "cost_models/fit.h"

namespace memplan {

/// Every shape of the ranges, if there are at most `most`.
std::optional<std::vector<Point>> listShapes(const std::vector<ShapeRange>& ranges, size_t most);

/// Shapes for a runtime whose runs leave nothing behind. They are seeded, so every answer rests on the same ones, and
/// the first few of a long list are a short list.
class ShapeDraws {
 public:
  explicit ShapeDraws(const std::vector<ShapeRange>& ranges);

  /// The heaviest of each range come first. The rest are mostly near those, or near them in all dimensions but one:
  /// sizes then change their order, and best fit its choices.
  Point next();
  /// A shape whose sizes differ from those of this one by up to `share`.
  Point around(const Point& shape, double share);
  /// Uniform from 0 to 1.
  double fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

 private:
  const std::vector<ShapeRange>& ranges_;
  std::vector<ShapeSet> sets_;
  std::mt19937_64 random_{0};
  size_t drawn_ = 0;
};

}  // namespace memplan
