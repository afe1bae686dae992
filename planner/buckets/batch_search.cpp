#include "planner/buckets/batch_search.h"

#include <llvm/ADT/STLExtras.h>

#include "core/byte_size.h"
#include "core/error.h"

namespace memplan {
namespace {

/// The last number from `lo` to `hi` that passes, taking `lo` to pass and passing to be monotone.
int64_t lastPassing(int64_t lo, int64_t hi, llvm::function_ref<bool(int64_t)> passes) {
  if (lo >= hi || passes(hi)) return hi;
  while (hi - lo > 1) {
    const int64_t middle = lo + (hi - lo) / 2;
    (passes(middle) ? lo : hi) = middle;
  }
  return lo;
}

std::vector<int64_t> batchesOf(const std::vector<BatchedBucket>& buckets) {
  std::vector<int64_t> batches;
  batches.reserve(buckets.size());
  for (const BatchedBucket& bucket : buckets) batches.push_back(bucket.batch);
  return batches;
}

}  // namespace

BatchSearch::BatchSearch(const Runtime& runtime, const BucketSpace& space, int64_t capacity, Effort effort)
    : runtime_(runtime),
      space_(space),
      capacity_(capacity),
      effort_(effort),
      sizer_(runtime.program()),
      prover_(runtime.program(), sizer_, space.domain()),
      runs_(space, sizer_) {}

bool BatchSearch::fitsAlone(Extent sides) {
  constexpr size_t kVariants = 4;
  if (capacity_ == kInfinity) return true;
  const int64_t least = space_.batches().hull().lo;
  const BatchedBucket bucket{sides, least, space_.shape(sides, least).value_or(space_.corner(sides, least))};
  try {
    const SizedRun run = sizer_.at(bucket.heaviest);
    if (run.peakLiveBytes > capacity_) return false;
    runs_.trim();
    ProcessSetup setup = wholeCapacity({bucket});
    for (; setup.variant < std::min(runtime_.variantCount(), kVariants); ++setup.variant) {
      const auto process = runtime_.start(setup);
      if (process->run(run).oom || (runtime_.hasHistory() && process->run(run).oom)) return false;
    }
    return true;
  } catch (const Overflow&) {
    return false;
  }
}

BatchedBucket BatchSearch::limitedTo(BatchedBucket bucket, int64_t bytes) {
  const IntSet batches = space_.batches().within({0, bucket.batch});
  const auto shapeAt = [&](int64_t index) { return space_.shape(bucket.sides, batches.nth(index), &bucket.heaviest); };
  const int64_t index = lastPassing(0, batches.count() - 1, [&](int64_t tried) {
    try {
      const auto shape = shapeAt(tried);
      return shape && sizer_.at(*shape).peakLiveBytes <= bytes;
    } catch (const Overflow&) {
      return false;
    }
  });
  return {bucket.sides, batches.nth(index), shapeAt(index).value_or(bucket.heaviest)};
}

BatchedBucket BatchSearch::provedWithin(Extent sides, int64_t mostBatch, int64_t bytes) {
  const int64_t least = space_.batches().hull().lo;
  BatchedBucket bucket{sides, std::max(mostBatch, least), *space_.shape(sides, least)};
  for (int64_t unseen = 0;;) {
    bucket = limitedTo(bucket, bytes - unseen);
    const PeakProof proof = *prover_.prove(space_.part(sides, bucket.batch));
    bucket.heaviest = proof.witness;
    if (proof.bytes <= bytes || bucket.batch == least) return bucket;
    unseen = proof.bytes - proof.witnessBytes;
    bucket.batch = std::max(least, bucket.batch - 1 - bucket.batch / 256);
  }
}

ProcessSetup BatchSearch::wholeCapacity(const std::vector<BatchedBucket>& buckets) {
  if (!runtime_.wantsRegion() || capacity_ == kInfinity) return {.capacity = capacity_};
  const AllocationProgram& program = runtime_.program();
  int64_t outside = program.weightBytes();
  for (size_t buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (program.buffers[buffer].kind != Buffer::Kind::Direct) continue;
    int64_t most = 0;
    for (const BatchedBucket& bucket : buckets)
      most = std::max(most, runs_.heavy(bucket, bucket.batch).bufferBytes[buffer]);
    outside += most;
  }
  // The driver deals in pages, and the runtime may have a limit of its own.
  const int64_t grain = capacity_ - outside > 64 * kMiB ? 2 * kMiB : 256;
  const SizedRun idle{.point = buckets.front().heaviest, .bufferBytes = std::vector<int64_t>(program.buffers.size())};
  const int64_t region =
      grain * lastPassing(0, std::max<int64_t>(capacity_ - outside, 0) / grain, [&](int64_t grains) {
        return !runtime_.start({.capacity = capacity_, .regionBytes = grains * grain})->run(idle).oom;
      });
  return {.capacity = std::min(capacity_, outside + region), .regionBytes = region};
}

BucketBatches BatchSearch::shrinkUntilSafeInAnyOrder(std::vector<BatchedBucket>& buckets) {
  constexpr int64_t kLevels = 64;
  constexpr size_t kQuickOrders = 5, kFullOrders = 30;
  const AllocationProgram& program = runtime_.program();
  const size_t runsInOrder = 8 + 3 * buckets.size();
  const size_t quickRuns = std::max(affordableRuns(program, Effort::Full) / 8, kQuickOrders * runsInOrder);
  const size_t fullRuns = std::max(affordableRuns(program, effort_), kFullOrders * runsInOrder);

  // Every bucket gets the same share of the memory, so that one number is left to search.
  const std::vector<BatchedBucket> most = buckets;
  int64_t mostLive = 0;
  for (const BatchedBucket& bucket : most)
    mostLive = std::max(mostLive, runs_.heavy(bucket, bucket.batch).peakLiveBytes);
  const int64_t weights = program.weightBytes();
  std::map<std::pair<std::vector<int64_t>, size_t>, ReservedResult> known;
  const RunOrder* lastFailure = nullptr;
  const auto search = [&](int64_t level, size_t mostRuns) {
    const int64_t bytes = mostLive - (mostLive - weights) / kLevels * (kLevels - level);
    for (size_t b = 0; b < most.size(); ++b) buckets[b] = limitedTo(most[b], level == 0 ? 0 : bytes);
    const auto [entry, isNew] = known.try_emplace({batchesOf(buckets), mostRuns});
    if (isNew) entry->second = searchBucketOrders(runtime_, runs_, buckets, capacity_, mostRuns, lastFailure);
    if (entry->second.fails) lastFailure = &entry->second.order;
    return entry->second;
  };
  int64_t level = lastPassing(0, kLevels, [&](int64_t tried) { return !search(tried, quickRuns).fails; });
  // Failures thin out below the level where a search last meets one, but do not end there. So each failure costs more
  // than the step that would just avoid it.
  for (bool failed = level < kLevels;; failed = true) {
    if (failed) level = std::max<int64_t>(level - 1 - level / 8, 0);
    ReservedResult result = search(level, fullRuns);
    if (!result.fails || level == 0)
      return {.reserved = std::move(result), .limitIsLeak = lastFailure != nullptr && lastFailure->isLeak(runtime_)};
  }
}

void BatchSearch::shrinkUntilEachBatchHolds(BatchedBucket& bucket, const ProcessSetup& setup, size_t mostRuns,
                                            ReservedResult& result) {
  constexpr size_t kDrawsForOthers = 7;
  const size_t draws = space_.othersVary() ? kDrawsForOthers : 0;
  const IntSet batches = space_.batches().within({0, bucket.batch});
  RunOrder heaviest;
  const auto holds = [&](int64_t index) {
    runs_.trim();
    for (size_t draw = 0; draw <= draws; ++draw) {
      const int64_t batch = batches.nth(index);
      const SizedRun& run = draw == 0 ? runs_.heavy(bucket, batch) : runs_.drawn(bucket, batch, 0.02 * draw * draw);
      const RunOutcome outcome = runtime_.start(setup)->run(run);
      result.ordersTried = ++result.runsTried;
      if (outcome.oom || heaviest.shapes.empty() || outcome.peakReservedBytes > heaviest.outcomes[0].peakReservedBytes)
        heaviest = {{run.point}, 0, setup.regionBytes, {outcome}};
      if (outcome.oom) return false;
    }
    return true;
  };

  // Fit is not monotone in the batch, so the batches below the bisection's answer are replayed one by one: all of
  // them, or the nearest and a spread of the others.
  int64_t top = lastPassing(0, batches.count() - 1, holds);
  // Shapes that were not drawn get a margin.
  if (draws > 0 && top < batches.count() - 1) top -= top / 40;
  const auto dense = static_cast<int64_t>(mostRuns / (draws + 1)) + 1;
  heaviest = {};
  for (int64_t index = top; index >= 0;) {
    if (!holds(index)) {
      top = index - 1;
      if (top >= 0) heaviest = {};
    }
    const int64_t step = top - index < dense ? 1 : 1 + 4 * top / dense;
    if (step > 1 || draws > 0) result.exhaustive = false;
    index -= step;
  }
  bucket.batch = batches.nth(std::max<int64_t>(top, 0));
  if (result.fails || (top >= 0 && heaviest.outcomes[0].peakReservedBytes <= result.bytes)) return;
  result.bytes = std::max(result.bytes, heaviest.outcomes[0].peakReservedBytes);
  result.order = std::move(heaviest);
  result.fails = top < 0;
}

ReservedResult BatchSearch::leastRegion(const std::vector<BatchedBucket>& buckets, size_t mostRunsEach) {
  std::vector<const SizedRun*> runs;
  bool exhaustive = !space_.othersVary();
  for (const BatchedBucket& bucket : buckets) {
    const IntSet batches = space_.batches().within({0, bucket.batch});
    const int64_t count = std::min<int64_t>(batches.count(), static_cast<int64_t>(mostRunsEach));
    exhaustive = exhaustive && count == batches.count();
    for (int64_t i = 1; i <= count; ++i) runs.push_back(&runs_.heavy(bucket, batches.nth(batches.count() - i)));
    for (size_t i = 0; space_.othersVary() && i < mostRunsEach / 4; ++i)
      runs.push_back(&runs_.drawn(bucket, bucket.batch, runs_.fraction()));
  }
  return findRegion(runtime_, std::move(runs), exhaustive, capacity_);
}

ReservedResult BatchSearch::shrinkEach(std::vector<BatchedBucket>& buckets) {
  // Packing a run costs as much as replaying dozens.
  const size_t mostRuns =
      runtime_.wantsRegion()
          ? std::max<size_t>(2 * affordableRuns(runtime_.program(), Effort::Full) / buckets.size(), 64)
          : 4;
  if (runtime_.wantsRegion() && capacity_ == kInfinity) return leastRegion(buckets, mostRuns);
  const ProcessSetup setup = wholeCapacity(buckets);
  const std::vector<int64_t> before = batchesOf(buckets);
  ReservedResult result{.exhaustive = true};
  for (BatchedBucket& bucket : buckets) shrinkUntilEachBatchHolds(bucket, setup, mostRuns, result);
  // Where memory set no batch, there is no need to take all of it.
  if (runtime_.wantsRegion() && !result.fails && batchesOf(buckets) == before) {
    ReservedResult least = leastRegion(buckets, mostRuns);
    if (!least.fails && least.bytes < result.bytes) return least;
  }
  return result;
}

BucketBatches BatchSearch::largest(const std::vector<Extent>& sides, int64_t mostBatch) {
  std::vector<BatchedBucket> buckets;
  buckets.reserve(sides.size());
  for (const Extent bucket : sides) buckets.push_back(provedWithin(bucket, mostBatch, capacity_));
  BucketBatches result =
      runtime_.hasHistory() ? shrinkUntilSafeInAnyOrder(buckets) : BucketBatches{.reserved = shrinkEach(buckets)};
  for (const BatchedBucket& bucket : buckets) {
    const PeakProof& proof = result.live.emplace_back(*prover_.prove(space_.part(bucket.sides, bucket.batch)));
    result.confirmedLemmas += prover_.confirm(proof);
    result.reserved.fails |= proof.bytes > capacity_;
    result.reserved.bytes = std::max(result.reserved.bytes, proof.bytes);
  }
  result.batches = result.fits() ? batchesOf(buckets) : std::vector<int64_t>(buckets.size());
  return result;
}

}  // namespace memplan
