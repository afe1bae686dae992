#pragma once

#include "measure/diagnose/diagnosis.h"
#include "measure/diagnose/history.h"

namespace memplan {

/// How many of the recorded reservations the allocator's model makes at the same request and of the same size.
Diagnosis::Replay checkReplay(const History& history, const AllocatorSettings& settings);

/// Replays the trace under each change, and returns those that help, the best first. `capacity` is known after a
/// failure.
std::vector<Fix> replayFixes(const History& history, const Steps& steps, const AllocatorSettings& settings,
                             std::optional<int64_t> capacity, bool leaks);

}  // namespace memplan
