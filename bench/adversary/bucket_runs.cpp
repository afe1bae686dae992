#include "bench/adversary/bucket_runs.h"

#include <cmath>

namespace memplan::adversary {

Point BucketRuns::shapeOf(const BatchedBucket& bucket, int64_t batch, const Point& like) const {
  const int64_t accepted = space_.batches().atOrBelow(batch).value_or(space_.batches().hull().lo);
  return space_.shape(bucket.sides, accepted, &like).value_or(bucket.heaviest);
}

Point BucketRuns::drawOthers(double share) {
  Point like;
  for (const Dimension& dimension : space_.domain().dimensions) {
    const Interval range = dimension.values.hull();
    like.push_back(range.hi - std::llround(static_cast<double>(range.hi - range.lo) * share * fraction()));
  }
  return like;
}

void BucketRuns::use(std::vector<BatchedBucket> buckets) {
  buckets_ = std::move(buckets);
  worst_ = std::ranges::max(buckets_, {}, [&](const BatchedBucket& bucket) {
             return sized(bucket.heaviest).peakLiveBytes;
           }).heaviest;
}

const BatchedBucket* BucketRuns::bucketOf(const Point& shape) const {
  const auto found = std::ranges::find(buckets_, space_.sidesOf(shape), &BatchedBucket::sides);
  return found == buckets_.end() ? nullptr : &*found;
}

bool BucketRuns::contains(const Point& shape) const {
  const BatchedBucket* bucket = bucketOf(shape);
  return bucket != nullptr && space_.batchOf(shape) <= bucket->batch && space_.contains(shape);
}

Point BucketRuns::heavyShape() {
  const BatchedBucket& bucket = buckets_[below(buckets_.size())];
  const double share = std::pow(fraction(), 3);
  const int64_t shortBy = std::llround(static_cast<double>(bucket.batch) * share * fraction());
  return shapeOf(bucket, bucket.batch - shortBy, drawOthers(share));
}

Point BucketRuns::anyShape() {
  const BatchedBucket& bucket = buckets_[below(buckets_.size())];
  const int64_t batch = 1 + static_cast<int64_t>(below(bucket.batch));
  return shapeOf(bucket, batch, drawOthers(1));
}

Point BucketRuns::withBatch(Point shape, int64_t batch) const {
  const BatchedBucket& bucket = *bucketOf(shape);
  return shapeOf(bucket, std::min(batch, bucket.batch), shape);
}

Point BucketRuns::nudged(Point shape, double share) {
  const auto moved = [&](double size) {
    const double change = size * share * (2 * fraction() - 1);
    return static_cast<int64_t>(std::floor(size + change + fraction()));
  };
  const BatchedBucket& own = *bucketOf(shape);
  // Full batches take about the same memory in every bucket.
  const BatchedBucket& bucket = share > 0 && chance(0.5) ? buckets_[below(buckets_.size())] : own;
  const int64_t batch =
      moved(static_cast<double>(space_.batchOf(shape) * bucket.batch) / static_cast<double>(own.batch));
  for (size_t i = 0; i < shape.size(); ++i) {
    const Interval range = space_.domain().dimensions[i].values.hull();
    shape[i] = std::clamp(moved(static_cast<double>(shape[i])), range.lo, range.hi);
  }
  return shapeOf(bucket, std::min(batch, bucket.batch), shape);
}

}  // namespace memplan::adversary
