#include "planner/buckets/batch_search.h"

#include "core/error.h"
#include "core/search.h"

namespace memplan {

BatchSearch::BatchSearch(std::shared_ptr<const Runtime> runtime, const BucketSpace& space, int64_t capacity, int effort)
    : judge_(std::move(runtime), space.domain(), effort), space_(space), capacity_(capacity) {}

int64_t BatchSearch::liveBytesAt(Extent sides, int64_t batch) const {
  try {
    const auto shape = space_.shape(sides, batch);
    return shape ? judge_.runtime()->sizer().at(*shape).peakLiveBytes : kInfinity;
  } catch (const Overflow&) {
    return kInfinity;
  }
}

bool BatchSearch::fitsAlone(Extent sides) const {
  if (capacity_ == kInfinity) return true;
  const int64_t least = space_.batches().hull().lo;
  ShapeRange range{space_.part(sides, least), space_.corner(sides, least)};
  // Sides that a constraint rules out are judged all the same, since they stand for those within them.
  if (const auto shape = space_.shape(sides, least)) {
    range.heaviest = *shape;
  } else {
    range.domain.constraints.clear();
  }
  try {
    const Runtime& runtime = *judge_.runtime();
    return runtime.sizer().at(range.heaviest).peakLiveBytes <= capacity_ &&
           runtime.fit({{std::move(range)}, capacity_, FitQuestion::kGlance}).holds;
  } catch (const Overflow&) {
    return false;
  }
}

BucketBatches BatchSearch::largest(const std::vector<Extent>& buckets, int64_t mostBatch) {
  constexpr int64_t kLevels = 256;
  const IntSet batches = space_.batches().within({0, std::max(mostBatch, space_.batches().hull().lo)});
  const auto largestWithin = [&](Extent sides, int64_t bytes) {
    const int64_t count = lastPassing(batches.count(), [&](int64_t tried) {
      const int64_t live = liveBytesAt(sides, batches.nth(tried - 1));
      return live != kInfinity && live <= bytes;
    });
    return batches.nth(std::max<int64_t>(count - 1, 0));
  };
  const int64_t weights = judge_.runtime()->program().weightBytes();
  int64_t mostLive = weights;
  for (const Extent sides : buckets) mostLive = std::max(mostLive, liveBytesAt(sides, largestWithin(sides, capacity_)));

  // Every bucket gets the same live bytes, so that one number is left to search. For one bucket, that is its batch.
  const auto batchesAt = [&](int64_t level) {
    if (buckets.size() == 1) return std::vector{level};
    const int64_t bytes = level == 1 ? 0 : mostLive - (mostLive - weights) / kLevels * (kLevels - level);
    std::vector<int64_t> chosen;
    chosen.reserve(buckets.size());
    for (const Extent sides : buckets) chosen.push_back(largestWithin(sides, bytes));
    return chosen;
  };
  const auto partsAt = [&](int64_t level) {
    const std::vector<int64_t> chosen = batchesAt(level);
    std::vector<Domain> parts;
    for (size_t b = 0; b < buckets.size(); ++b) parts.push_back(space_.part(buckets[b], chosen[b]));
    return parts;
  };
  const IntSet levels =
      buckets.size() == 1 ? batches.within({0, largestWithin(buckets.front(), capacity_)}) : IntSet({1, kLevels});
  const int64_t level = judge_.largest(levels, partsAt, capacity_);
  BucketBatches result{level > 0 ? batchesAt(level) : std::vector<int64_t>(buckets.size()),
                       judge_.ask(partsAt(std::max(level, levels.hull().lo)), capacity_)};
  for (const PeakProof& proof : result.answer.live) result.confirmedLemmas += judge_.prover().confirm(proof);
  return result;
}

}  // namespace memplan
