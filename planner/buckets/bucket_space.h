#pragma once

#include "core/shape_set.h"
#include "planner/buckets/layout.h"

namespace memplan {

/// The dimensions that samples are padded along.
struct BucketAxes {
  size_t height = 0;  ///< Or the length.
  std::optional<size_t> width;
};

/// A domain seen as buckets and batches. Its other dimensions keep their ranges in every bucket.
class BucketSpace {
 public:
  BucketSpace(const Domain& domain, BucketAxes axes);

  const Domain& domain() const { return shapes_.domain(); }
  const BucketAxes& axes() const { return axes_; }
  const IntSet& heights() const { return domain().dimensions[axes_.height].values; }
  const IntSet& widths() const { return axes_.width ? domain().dimensions[*axes_.width].values : one_; }
  const IntSet& batches() const { return batch_ ? domain().dimensions[*batch_].values : one_; }
  bool othersVary() const;

  bool contains(const Point& shape) const { return shapes_.contains(shape); }
  Extent sidesOf(const Point& shape) const { return {shape[axes_.height], axes_.width ? shape[*axes_.width] : 1}; }
  int64_t batchOf(const Point& shape) const { return batch_ ? shape[*batch_] : 1; }

  /// The least sides that hold `size`. Empty where it is beyond the ranges.
  std::optional<Extent> padded(Extent size) const;
  /// Whether the constraints leave some shape with these sides, at the least batch.
  bool accepts(Extent bucket) const;
  /// The shapes of a bucket at every batch up to `batch`.
  Domain part(Extent bucket, int64_t batch) const;
  /// With the other dimensions as high as they go, or at or near below those of `like`. Empty where the constraints
  /// leave no such shape.
  std::optional<Point> shape(Extent bucket, int64_t batch, const Point* like = nullptr) const;
  /// With the other dimensions at the top of their ranges, whatever the constraints.
  Point corner(Extent bucket, int64_t batch) const;

 private:
  void pin(Box& box, Extent bucket, int64_t batch) const;

  ShapeSet shapes_;
  BucketAxes axes_;
  std::optional<size_t> batch_;
  Box box_;
  IntSet one_{Interval::of(1)};
};

}  // namespace memplan
