#pragma once

#include "bench/adversary/attack.h"
#include "bench/adversary/bucket_runs.h"

namespace memplan::adversary {

/// Replays the buckets in hostile orders, each order in one process, and stops at the first failure.
Attack attackBucketOrders(const Target& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets,
                          int64_t capacity, size_t effort);

}  // namespace memplan::adversary
