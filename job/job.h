#pragma once

#include "job/budget.h"
#include "job/inputs.h"
#include "job/runtime_options.h"

namespace memplan {

/// Everything that the user said of one model. Flags, memplan.toml and Python all lower to it, and advice is a list of
/// other Jobs.
struct Job {
  std::string modelPath;
  InputRequest inputs;
  Budget budget;
  RuntimeOptions runtime;
  int effort = 1;  ///< How many times finer than usual the allocator's states are walked.

  Job under(RuntimeOptions other) const { return {modelPath, inputs, budget, std::move(other), effort}; }
  Job within(Budget other) const { return {modelPath, inputs, std::move(other), runtime, effort}; }
};

}  // namespace memplan
