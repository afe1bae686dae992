#pragma once

#include "cli/genai_folder.h"
#include "cli/sizes_flags.h"
#include "cli/tracer/trace_sources.h"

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
  /// For a PyTorch model, this starts Python.
  SourceModel read(const Job& job) const;
  /// Empty for a file.
  std::optional<NamedModule> namedModule(const Job& job) const;
  /// With just the batches that the job names.
  SizedModel loadAsGiven(const Job& job, const SourceModel& source, SizesFlags::Sides sides) const;
  /// With a batch that runs on, unless it has a range of its own.
  SizedModel load(const Job& job, const SourceModel& source,
                  SizesFlags::Sides sides = SizesFlags::Sides::OfTheData) const;
  PlannedModel plan(const Job& job, const SourceModel& source, PlanExtras extras = {}) const;
  /// For the commands that name tensors. A trace knows only storages, which then stand as tensors of bytes.
  Model loadTensors() const;
  /// The traces that were made for `planned`.
  std::string formatTraceFile(const Model& planned) const;

  // Once they are read.
  mutable std::shared_ptr<StoredTraces> traces;
  mutable std::optional<GenAiFolder> genAi;
};

}  // namespace memplan
