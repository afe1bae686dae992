#pragma once

#include "bench/adversary/attack.h"
#include "bench/adversary/bucket_runs.h"

namespace memplan {

/// For a runtime with history: replays about `mostRuns` runs of the buckets in hostile orders, each order in one
/// process, and stops at the first failure. `hint` is an order that failed with larger batches, or null.
ReservedResult searchBucketOrders(const Runtime& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets,
                                  int64_t capacity, size_t mostRuns, const RunOrder* hint);

}  // namespace memplan
