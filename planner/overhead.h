#pragma once

#include "cost_models/runtime.h"
#include "job/budget.h"

namespace memplan {

/// How a figure is known.
enum class Basis : uint8_t { Proved, Bounded, Simulated, Estimated, Measured, Given };
std::string_view nameOf(Basis basis);

/// The part of a budget that the runtime's allocator cannot have.
struct Overhead {
  int64_t bytes = 0;  ///< The parts, the host's copy and the margin.
  Basis basis = Basis::Estimated;
  OverheadEstimate parts;   ///< All 0 where the user gave one figure.
  int64_t hostBytes = 0;    ///< The host's copy of the weights, where host and device share one pool.
  int64_t marginBytes = 0;  ///< See RuntimeFacts::margin.
};

/// The margin is for `reservedBytes`.
Overhead overheadOf(const Runtime& runtime, const Budget& budget, int64_t reservedBytes = 0);
/// What is left for the allocator; -1 where the overhead alone is too much.
int64_t capacityOf(const Runtime& runtime, const Budget& budget);

}  // namespace memplan
