#pragma once

#include "planner/buckets/bucket_space.h"
#include "planner/reserved/reserved_search.h"

namespace memplan {

struct BatchedBucket {
  Extent sides;
  int64_t batch = 1;
  Point heaviest;  ///< Its shape with the most live bytes.
};

/// Draws runs from buckets, seeded. A bucket's last batch is short, so any batch up to its own can come.
class BucketRuns {
 public:
  BucketRuns(const BucketSpace& space, const ProgramSizer& sizer) : space_(space), sizer_(sizer) {}

  /// The accepted batch at or below `batch`, with the other dimensions at their heaviest.
  const SizedRun& heavy(const BatchedBucket& bucket, int64_t batch);
  /// Likewise, with each other dimension drawn from the top `share` of its range.
  const SizedRun& drawn(const BatchedBucket& bucket, int64_t batch, double share);
  /// Ends the life of the runs given out, if they take much memory.
  void trim();

  const ProgramSizer& sizer() const { return sizer_; }

  /// Uniform from 0 to 1.
  double fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  size_t below(size_t count) { return random_() % count; }

 private:
  const SizedRun& sized(const BatchedBucket& bucket, int64_t batch, const Point& like);

  const BucketSpace& space_;
  const ProgramSizer& sizer_;
  std::mt19937_64 random_{0};
  std::map<Point, SizedRun> runs_;
};

/// For a runtime with history: replays about `mostRuns` runs of the buckets in hostile orders, each order in one
/// process, and stops at the first failure.
ReservedResult searchBucketOrders(const Runtime& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets,
                                  int64_t capacity, size_t mostRuns);

}  // namespace memplan
