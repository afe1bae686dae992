#pragma once

#include "cli/sizes_flags.h"

namespace memplan {

/// A plan, with the model whose formulas it refers to.
struct PlannedModel : SizedModel {
  Plan plan;
};

ModelView viewOf(const Model& model);

/// The flags of a plan, for every command that makes one.
struct PlanFlags {
  ModelFlags model;
  RuntimeFlags runtime;
  BudgetFlags budget;
  SizesFlags sizes;
  std::string effort;

  void declare(std::vector<Flag>& flags);
  /// For the commands that give a verdict.
  void declareEffort(std::vector<Flag>& flags);
  Job job() const;
  /// With a batch that runs on, unless it has a range of its own.
  SizedModel load(const Job& job, const SourceModel& source,
                  SizesFlags::Sides sides = SizesFlags::Sides::OfTheData) const;
  PlannedModel plan(const Job& job, const SourceModel& source, PlanExtras extras = {}) const;
};

}  // namespace memplan
