#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cost_models/runtime.h"
#include "measure/validate/child_process.h"
#include "measure/validate/ort_session.h"
#include "measure/validate/zero_weights.h"

/// A trial is a sequence of real runs in one fresh process.
namespace memplan {

/// The memory of that process at one moment, or why it got no further.
struct Reading {
  enum class Result : uint8_t { Held, OutOfMemory, Crashed, Error };

  Result result = Result::Held;
  int64_t allocatorBytes = 0;  ///< What the runtime's allocator holds, weights included.
  /// What the process holds by the GPU driver's count; on the CPU, its peak resident memory.
  int64_t deviceBytes = 0;
  int64_t availableBytes = kInfinity;  ///< The most that `deviceBytes` can be.
  MessageText error;
};

struct Trial {
  /// Once the model is loaded, then after each run. It ends with the first that did not hold.
  std::vector<Reading> readings;
};

/// Called as the run with this index starts.
using OnRunStart = std::function<void(size_t)>;

struct OrtTrialSetup {
  std::string library;
  OrtSessionSetup session;
  ExternalFiles externalFiles;
  int concurrency = 1;
  int64_t budget = kInfinity;
  int64_t regionBytes = 0;
  int64_t hostWeightBytes = 0;  ///< The CPU provider maps its weights, where no statistic counts them.
  std::vector<std::vector<Feed>> runs;
};

Trial runOrtTrial(const OrtTrialSetup& setup, const OnRunStart& onRunStart);

/// Makes on the GPU the allocations that `process` makes in the model. No runtime is loaded.
Trial runReplayTrial(Process& process, const std::vector<SizedRun>& runs, int64_t budget, const OnRunStart& onRunStart);

/// Runs `work` in a child. It sends a Reading after loading and after each run, and stops at one that did not hold.
Trial collectReadings(size_t runCount, const std::function<void(const std::function<void(const Reading&)>&)>& work,
                      const OnRunStart& onRunStart);

}  // namespace memplan
