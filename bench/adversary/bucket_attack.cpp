#include "bench/adversary/bucket_attack.h"

#include <llvm/ADT/STLExtras.h>

#include "bench/adversary/history_search.h"

namespace memplan::adversary {
namespace {

using BucketOrder = std::vector<const SizedRun*>;

/// Small runs leave regions that large ones cannot use, and a cached pattern is held beside a run that shares its key
/// but not its sizes. So an order is a history of short batches, and then every bucket in full, twice.
class BucketOrderMaker {
 public:
  BucketOrderMaker(const Target& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets)
      : runtime_(runtime), runs_(runs), buckets_(buckets) {}

  BucketOrder make(size_t index) {
    order_.clear();
    // The period is odd, so that each kind of history meets each variant.
    switch (index % 5) {
      case 0:
        addGrowing(2 + runs_.below(10), /*repeats=*/2);
        break;
      case 1:
        break;
      case 2:
        addGrowing(2 + runs_.below(20), /*repeats=*/1);
        break;
      default:
        for (size_t count = 1 + runs_.below(8); count > 0; --count) addWithEcho(anyRun());
    }
    std::vector<const BatchedBucket*> shuffled;
    for (const BatchedBucket& bucket : buckets_) {
      shuffled.push_back(&bucket);
      std::swap(shuffled.back(), shuffled[runs_.below(shuffled.size())]);
    }
    for (const BatchedBucket* bucket : shuffled) addWithEcho(runs_.drawn(*bucket, bucket->batch, 0.2));
    for (const BatchedBucket* bucket : shuffled) order_.push_back(&runs_.heavy(*bucket, bucket->batch));
    return order_;
  }

 private:
  const BatchedBucket& anyBucket() { return buckets_[runs_.below(buckets_.size())]; }

  const SizedRun& anyRun() {
    const BatchedBucket& bucket = anyBucket();
    return runs_.drawn(bucket, 1 + static_cast<int64_t>(runs_.below(bucket.batch)), 1);
  }

  void addGrowing(size_t count, size_t repeats) {
    BucketOrder drawn;
    for (size_t i = 0; i < count; ++i) drawn.push_back(&anyRun());
    llvm::stable_sort(drawn, [](const SizedRun* a, const SizedRun* b) { return a->peakLiveBytes < b->peakLiveBytes; });
    for (const SizedRun* run : drawn) order_.insert(order_.end(), repeats, run);
  }

  /// The run, and at times the same again or another heavy one with its key.
  void addWithEcho(const SizedRun& run) {
    constexpr int kTries = 24;
    order_.push_back(&run);
    const double choice = runs_.fraction();
    if (choice < 0.25) order_.push_back(&run);
    const auto key = runtime_.patternKey(run.point);
    for (int attempt = 0; key && choice > 0.6 && attempt < kTries; ++attempt) {
      const BatchedBucket& bucket = anyBucket();
      const auto shortBy = static_cast<int64_t>(runs_.below(1 + std::min<int64_t>(bucket.batch / 4, 15)));
      const SizedRun& other = runs_.drawn(bucket, bucket.batch - shortBy, 0.1);
      if (&other == &run || runtime_.patternKey(other.point) != key) continue;
      order_.push_back(&other);
      break;
    }
  }

  const Target& runtime_;
  BucketRuns& runs_;
  const std::vector<BatchedBucket>& buckets_;
  BucketOrder order_;
};

Attack replayBucketOrders(const Target& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets,
                          int64_t capacity, size_t mostRuns) {
  Attack result;
  BucketOrderMaker orders(runtime, runs, buckets);
  for (size_t order = 0; result.runsTried < mostRuns && !result.fails; ++order) {
    runs.trim();
    RunOrder tried{.variant = order % runtime.variantCount()};
    const auto process = runtime.start({.capacity = capacity, .variant = tried.variant});
    for (const SizedRun* run : orders.make(order))
      if (!result.tryRun(*process, *run, tried)) break;
  }
  return result;
}

}  // namespace

Attack attackBucketOrders(const Target& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets,
                          int64_t capacity, size_t effort) {
  return searchHistory(runtime, runs, capacity, affordableRuns(runtime.program(), effort), [&](size_t plainRuns) {
    return replayBucketOrders(runtime, runs, buckets, capacity, plainRuns);
  });
}

}  // namespace memplan::adversary
