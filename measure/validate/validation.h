#pragma once

#include <functional>
#include <string>
#include <vector>

#include "job/profile.h"
#include "measure/validate/machine.h"
#include "measure/validate/trial.h"

namespace memplan {

/// Shapes to run in this order, in a process of their own.
struct RunSequence {
  std::string title;
  std::vector<Point> points;
  int64_t regionBytes = 0;   ///< To pre-size the arena with.
  int64_t plannedBytes = 0;  ///< The most that the plan has the runtime reserve.
};

struct ValidationRequest {
  std::string modelPath;
  ExternalFiles externalFiles;
  RuntimeOptions options;
  bool replay = false;  ///< Make the modelled allocations on the GPU, in place of real runs.
  int64_t budget = kInfinity;
  int64_t overheadBytes = 0;  ///< The plan's allowance.
  std::vector<RunSequence> sequences;
  /// For a PyTorch model: runs it in a new process, which may take this many bytes of the GPU.
  std::function<Trial(const RunSequence&, int64_t)> runModule;
  std::function<void(const RunSequence&, size_t run)> onRunStart = [](const RunSequence&, size_t) {};
};

struct CheckedRun {
  enum class Verdict : uint8_t { WithinPlan, OverPlan, OutOfMemory, Crashed, Error };

  Point point;
  /// What the allocator should hold after this run, in this order; a range where processes differ.
  int64_t predictedBytes = 0;
  int64_t predictedLowBytes = 0;
  bool predictedToFail = false;  ///< In some process.
  int64_t measuredBytes = 0;     ///< Reading::allocatorBytes.
  int64_t deviceBytes = 0;       ///< Reading::deviceBytes.
  int64_t allowedBytes = 0;      ///< The most that `deviceBytes` may be, by the plan.
  Verdict verdict = Verdict::WithinPlan;
  std::string error;
};

struct Validation {
  /// For each sequence of the request. It ends early at a run that failed.
  std::vector<std::vector<CheckedRun>> runs;
  std::vector<std::string> notes;
};

/// What `options` and --replay need. Throws BadInput for what no real run can be made of.
MachineNeeds needsOf(const RuntimeOptions& options, bool replay, const std::string& ortLibrary, bool isModule = false);

/// Judges the readings of a trial of `sequence`, beside what `runtime` predicts for a device with as much room.
std::vector<CheckedRun> checkTrial(const Trial& trial, const RunSequence& sequence, const Runtime& runtime,
                                   const ValidationRequest& request);

/// `planned` is the runtime that the plan was made for.
Validation validate(const Graph& graph, const Runtime& planned, const ValidationRequest& request,
                    const Machine& machine);

/// From a finished validation, and one more run of its first shape where the model needs work space.
DeviceProfile measureProfile(const Graph& graph, const Runtime& planned, const ValidationRequest& request,
                             const Machine& machine, const Validation& validation);

}  // namespace memplan
