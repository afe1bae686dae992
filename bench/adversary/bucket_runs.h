#pragma once

#include "bench/adversary/shape_source.h"
#include "planner/buckets/bucket_space.h"

namespace memplan::adversary {

struct BatchedBucket {
  Extent sides;
  int64_t batch = 1;
  Point heaviest;  ///< Its shape with the most live bytes.
};

/// Draws runs from buckets. A bucket's last batch is short, so any batch up to its own can come.
class BucketRuns final : public ShapeSource {
 public:
  BucketRuns(const BucketSpace& space, const ProgramSizer& sizer) : ShapeSource(sizer), space_(space) {}

  /// The accepted batch at or below `batch`, with the other dimensions at their heaviest.
  const SizedRun& heavy(const BatchedBucket& bucket, int64_t batch) {
    return sized(shapeOf(bucket, batch, bucket.heaviest));
  }
  /// Likewise, with each other dimension drawn from the top `share` of its range.
  const SizedRun& drawn(const BatchedBucket& bucket, int64_t batch, double share) {
    return sized(shapeOf(bucket, batch, drawOthers(share)));
  }

  /// The buckets that the functions below draw from.
  void use(std::vector<BatchedBucket> buckets);
  bool contains(const Point& shape) const override;
  Point worstShape() override { return worst_; }
  Point heavyShape() override;
  Point anyShape() override;
  Point nudged(Point shape, double share) override;
  int64_t batchOf(const Point& shape) const override { return space_.batchOf(shape); }
  Point withBatch(Point shape, int64_t batch) const override;

 private:
  Point shapeOf(const BatchedBucket& bucket, int64_t batch, const Point& like) const;
  Point drawOthers(double share);
  const BatchedBucket* bucketOf(const Point& shape) const;

  const BucketSpace& space_;
  std::vector<BatchedBucket> buckets_;
  Point worst_;
};

}  // namespace memplan::adversary
