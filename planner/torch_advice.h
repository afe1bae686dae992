#pragma once

#include "planner/plan.h"

namespace memplan {

/// One change to a PyTorch job, planned.
struct PlannedChange {
  std::string change;
  std::string flags;      ///< To plan with it.
  int64_t liveBytes = 0;  ///< At the plan's batch.
  bool fits = false;      ///< Likewise.
  std::optional<int64_t> maxBatch;
};

struct TorchAdvice {
  std::vector<PlannedChange> changes;  ///< Those that help, the least memory first.
  /// Where outputs pile up: the first batch, counted from 1, that fails at the worst shape. It has no margin.
  std::optional<int64_t> diesAtBatch;
};

/// Empty for another runtime.
TorchAdvice adviseOnTorch(const Graph& graph, const Domain& asked, const PlanRequest& request, const Plan& plan);

}  // namespace memplan
