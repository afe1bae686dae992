#include "planner/buckets/bucket_orders.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace memplan {
namespace {

using BucketOrder = std::vector<const SizedRun*>;

/// Small runs leave regions that large ones cannot use, and a cached layout is held beside a run that shares its key
/// but not its sizes. So an order is a history of short batches, and then every bucket in full, twice.
class BucketOrderMaker {
 public:
  BucketOrderMaker(const Runtime& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets)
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
    const auto key = runtime_.layoutKey(run.point);
    for (int attempt = 0; key && choice > 0.6 && attempt < kTries; ++attempt) {
      const BatchedBucket& bucket = anyBucket();
      const auto shortBy = static_cast<int64_t>(runs_.below(1 + std::min<int64_t>(bucket.batch / 4, 15)));
      const SizedRun& other = runs_.drawn(bucket, bucket.batch - shortBy, 0.1);
      if (&other == &run || runtime_.layoutKey(other.point) != key) continue;
      order_.push_back(&other);
      break;
    }
  }

  const Runtime& runtime_;
  BucketRuns& runs_;
  const std::vector<BatchedBucket>& buckets_;
  BucketOrder order_;
};

}  // namespace

const SizedRun& BucketRuns::sized(const BatchedBucket& bucket, int64_t batch, const Point& like) {
  const int64_t accepted = space_.batches().atOrBelow(batch).value_or(space_.batches().hull().lo);
  const Point point = space_.shape(bucket.sides, accepted, &like).value_or(bucket.heaviest);
  auto known = runs_.find(point);
  if (known == runs_.end()) known = runs_.emplace(point, sizer_.at(point)).first;
  return known->second;
}

const SizedRun& BucketRuns::heavy(const BatchedBucket& bucket, int64_t batch) {
  return sized(bucket, batch, bucket.heaviest);
}

const SizedRun& BucketRuns::drawn(const BatchedBucket& bucket, int64_t batch, double share) {
  Point like;
  for (const Dimension& dimension : space_.domain().dimensions) {
    const Interval range = dimension.values.hull();
    like.push_back(range.hi - std::llround(static_cast<double>(range.hi - range.lo) * share * fraction()));
  }
  return sized(bucket, batch, like);
}

void BucketRuns::trim() {
  constexpr size_t kMostSizes = 2'000'000;
  if (!runs_.empty() && runs_.size() * (runs_.begin()->second.bufferBytes.size() + 32) > kMostSizes) runs_.clear();
}

ReservedResult searchBucketOrders(const Runtime& runtime, BucketRuns& runs, const std::vector<BatchedBucket>& buckets,
                                  int64_t capacity, size_t mostRuns) {
  ReservedResult result;
  BucketOrderMaker orders(runtime, runs, buckets);
  for (; result.runsTried < mostRuns && !result.fails; ++result.ordersTried) {
    runs.trim();
    RunOrder tried{.variant = result.ordersTried % runtime.variantCount()};
    const auto process = runtime.start({.capacity = capacity, .variant = tried.variant});
    for (const SizedRun* run : orders.make(result.ordersTried)) {
      ++result.runsTried;
      tried.shapes.push_back(run->point);
      const RunOutcome& outcome = tried.outcomes.emplace_back(process->run(*run));
      if (!outcome.oom && outcome.peakReservedBytes <= result.bytes) continue;
      result.bytes = std::max(result.bytes, outcome.peakReservedBytes);
      result.order = tried;
      result.fails = outcome.oom;
      if (result.fails) break;
    }
  }
  sweepVariants(runtime, runs.sizer(), capacity, result);
  return result;
}

}  // namespace memplan
