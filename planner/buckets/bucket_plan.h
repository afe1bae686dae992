#pragma once

#include "planner/buckets/batch_search.h"
#include "planner/buckets/demands.h"
#include "planner/plan.h"

namespace memplan {

enum class BucketObjective : uint8_t { Area, Compute };

struct BucketRequest {
  Job job;  ///< Its batch, if given, is what every bucket must reach.
  BucketAxes axes;
  std::vector<SizeGroup> sizes;  ///< Each of one size. Empty: every size of the domain, once.
  std::optional<size_t> count;   ///< Empty: the knee of the curve.
  std::optional<int64_t> mostBatch;
  BucketObjective objective = BucketObjective::Area;
};

struct CurvePoint {
  size_t count = 0;
  int64_t paddedElements = 0;
  double cost = 0;
};

/// The batches under one set of the runtime's settings.
struct BucketSettings {
  std::shared_ptr<const Runtime> runtime;
  BucketBatches together;
  int64_t singleBatch = 0;  ///< Of BucketPlan::single as the only bucket; 0 where it is not allowed or does not fit.
};

/// Sizes that no bucket can hold.
struct Unplaced {
  enum class Cause : uint8_t {
    Shape,   ///< No shape that the model accepts within the ranges holds it.
    Memory,  ///< It does not fit even alone.
  };
  Extent size;
  int64_t count = 0;
  Cause cause = Cause::Shape;
};

struct BucketPlan {
  /// It fits only if every sample has a bucket, and every bucket a batch.
  Verdict verdict = Verdict::DoesNotFit;
  Validity validity;
  BucketAxes axes;
  BucketObjective objective = BucketObjective::Area;
  Job job;
  Overhead overhead;
  int64_t samples = 0;
  std::vector<Unplaced> unplaced;  ///< Ascending.
  /// Set where more buckets are needed than were allowed. There are none then.
  std::optional<size_t> bucketsNeeded;

  // The rest is of the samples that have a bucket.
  Layout layout;  ///< A sample goes to the first bucket that holds it.
  std::vector<int64_t> counts;
  int64_t realElements = 0;
  int64_t paddedElements = 0;
  Extent single;  ///< The one shape that holds them all.
  std::vector<CurvePoint> curve;
  bool coverageProved = false;  ///< By the solver, as well as by counting.

  BucketSettings configured;  ///< Its runtime is null where the model accepts no shape.
  std::optional<BucketSettings> tuned;

  int64_t placed() const;
  /// The padded elements with `single` as the only bucket.
  double singleElements() const;
  /// The most that the cost can be above the optimum, as a share of itself.
  double gap() const { return layout.cost > 0 ? 1 - layout.lowerBound / layout.cost : 0; }
  /// How many runs one pass over the data takes.
  int64_t runsAt(const std::vector<int64_t>& batches) const;
};

/// Throws BadInput or Undecided.
BucketPlan planBuckets(const ModelView& model, BucketRequest request);

}  // namespace memplan
