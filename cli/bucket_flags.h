#pragma once

#include "cli/plan_flags.h"
#include "planner/buckets/bucket_plan.h"

namespace memplan {

/// Buckets, with the model whose formulas they refer to.
struct BucketedModel : SizedModel {
  BucketPlan plan;
};

/// The flags that `buckets` takes beside those of a plan. Everything here throws BadInput or Undecided.
struct BucketFlags {
  std::string count;
  std::string objective;
  std::string mostBatch;

  void declare(std::vector<Flag>& flags);
  BucketedModel plan(const PlanFlags& flags, const Job& job, const SourceModel& source) const;
};

}  // namespace memplan
