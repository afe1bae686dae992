#pragma once

#include "planner/buckets/bucket_space.h"
#include "planner/judge.h"

namespace memplan {

/// A batch for each bucket, such that they and all shorter ones can run in one process in any order.
struct BucketBatches {
  std::vector<int64_t> batches;  ///< All 0 where not even the least batches fit together.
  Answer answer;                 ///< For those batches, or else for the least.
  size_t confirmedLemmas = 0;

  bool fits() const { return answer.fits(); }
};

/// Finds batches for buckets under one runtime and capacity.
class BatchSearch {
 public:
  BatchSearch(std::shared_ptr<const Runtime> runtime, const BucketSpace& space, int64_t capacity, int effort);

  /// A glance at the least batch, in a process that runs nothing else.
  bool fitsAlone(Extent sides) const;
  BucketBatches largest(const std::vector<Extent>& buckets, int64_t mostBatch);

 private:
  /// At the corner of a bucket; kInfinity where it has no such shape, or one past all bounds.
  int64_t liveBytesAt(Extent sides, int64_t batch) const;

  Judge judge_;
  const BucketSpace& space_;
  int64_t capacity_;
};

}  // namespace memplan
