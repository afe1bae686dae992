#pragma once

#include "planner/buckets/bucket_orders.h"
#include "planner/proof/prover.h"

namespace memplan {

/// A batch for each bucket, such that they and all shorter ones can run in one process in any order.
struct BucketBatches {
  std::vector<int64_t> batches;  ///< All 0 where not even the least batches fit together.
  std::vector<PeakProof> live;   ///< For each bucket, over all its batches.
  size_t confirmedLemmas = 0;
  ReservedResult reserved;   ///< Its order has the region to pre-size, or the runs that fail.
  bool limitIsLeak = false;  ///< Larger batches failed only as memory decayed.

  bool fits() const { return !reserved.fails; }
};

/// Finds batches for buckets under one runtime and capacity.
class BatchSearch {
 public:
  BatchSearch(const Runtime& runtime, const BucketSpace& space, int64_t capacity, Effort effort);

  /// At the least batch, in a process that runs nothing else.
  bool fitsAlone(Extent bucket);
  BucketBatches largest(const std::vector<Extent>& buckets, int64_t mostBatch);

 private:
  /// The largest batch up to the bucket's own whose heaviest shape has at most `bytes` live; or else the least.
  BatchedBucket limitedTo(BatchedBucket bucket, int64_t bytes);
  /// The same, with the prover's word for every shape and shorter batch.
  BatchedBucket provedWithin(Extent sides, int64_t mostBatch, int64_t bytes);
  /// A process with the whole capacity; in one region, if the runtime wants that.
  ProcessSetup wholeCapacity(const std::vector<BatchedBucket>& buckets);

  BucketBatches shrinkUntilSafeInAnyOrder(std::vector<BatchedBucket>& buckets);
  ReservedResult shrinkEach(std::vector<BatchedBucket>& buckets);
  void shrinkUntilEachBatchHolds(BatchedBucket& bucket, const ProcessSetup& setup, size_t mostRuns,
                                 ReservedResult& result);
  ReservedResult leastRegion(const std::vector<BatchedBucket>& buckets, size_t mostRunsEach);

  const Runtime& runtime_;
  const BucketSpace& space_;
  int64_t capacity_;
  Effort effort_;
  ProgramSizer sizer_;
  PeakProver prover_;
  BucketRuns runs_;
};

}  // namespace memplan
