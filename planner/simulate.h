#pragma once

#include "core/domain.h"
#include "cost_models/runtime.h"

namespace memplan {

struct SimulatedRun {
  Point point;
  int64_t peakLiveBytes = 0;
  size_t peakEvent = 0;
  /// Of the process that fails, or else of the one that holds most after this run.
  RunOutcome outcome;
  int64_t reservedLowBytes = 0;
  /// Whether it fails only in some processes.
  bool failsSometimes = false;
};

struct Simulation {
  std::vector<SimulatedRun> runs;
  int64_t regionBytes = 0;
};

/// Replays `shapes` in order, in every variant of the runtime's process. For a runtime that wants a region and is given
/// none, it is the least found that holds these shapes.
Simulation simulate(const Runtime& runtime, const std::vector<Point>& shapes, int64_t capacity,
                    std::optional<int64_t> regionBytes = std::nullopt);

}  // namespace memplan
