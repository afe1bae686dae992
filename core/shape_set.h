#pragma once

#include <random>

#include "core/domain.h"

namespace memplan {

/// Finds shapes in a domain.
class ShapeSet {
 public:
  explicit ShapeSet(Domain domain) : domain_(std::move(domain)), constraints_(domain_.constraints) {}

  const Domain& domain() const { return domain_; }
  bool contains(const Point& point) const;
  /// False only if the box surely holds no shape.
  bool mayMeet(const Box& box) const;

  /// Narrows `box` to the dimensions' values; false if some dimension has none in it.
  bool snap(Box& box) const;
  /// The two halves of a snapped box along a dimension with several values in it.
  std::pair<Box, Box> halve(const Box& box, size_t dimension) const;

  /// A shape in `box`, found by trying the upper halves first. Empty if there is none, or none within `tries`;
  /// `tries` is then 0.
  std::optional<Point> findIn(Box box, size_t& tries) const;
  /// A shape at or near below `target`, or else any close to it. Empty if a short search finds none.
  std::optional<Point> near(const Point& target) const;
  /// Uniform in each dimension; it need not meet the constraints.
  Point draw(std::mt19937_64& random) const;
  /// In how many ways the dimensions' values combine, whatever the constraints; it saturates.
  int64_t combinations() const;
  /// Every shape, if the dimensions' values combine in at most `most` ways.
  std::optional<std::vector<Point>> listAll(size_t most) const;

 private:
  Domain domain_;
  Evaluator constraints_;
};

Point upperCorner(const Box& box);
Point lowerCorner(const Box& box);

}  // namespace memplan
