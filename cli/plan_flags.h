#pragma once

#include "cli/sizes_flags.h"
#include "planner/torch_advice.h"

namespace memplan {

/// A plan, with the model whose formulas it refers to.
struct PlannedModel : SizedModel {
  Plan plan;
  TorchAdvice advice;
};

/// Adds what only the imported model can tell.
void completeRequest(PlanRequest& request, const Model& model);

/// The flags of a plan, for every command that makes one.
struct PlanFlags {
  ModelFlags model;
  RuntimeFlags runtime;
  BudgetFlags budget;
  SizesFlags sizes;
  std::string effort;

  void declare(std::vector<Flag>& flags);
  /// For the commands that search.
  void declareEffort(std::vector<Flag>& flags);
  PlanRequest request() const;
  SizedModel load(const SourceModel& source, SizesFlags::Sides sides = SizesFlags::Sides::OfTheData) const;
  PlannedModel plan(const SourceModel& source, PlanRequest request) const;
};

}  // namespace memplan
