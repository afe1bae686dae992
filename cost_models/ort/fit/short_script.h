#pragma once

#include "cost_models/ort/replay_script.h"
#include "cost_models/shapes/ladders.h"

namespace memplan {

/// The part of a run that decides which regions it opens, at the shapes of `grid`: the requests that are large or come
/// near a peak, and what is alive beside them. Of layers that repeat, a few are left. More `effort` keeps more.
std::vector<ReplayScript::Instruction> shortenScript(const ReplayScript& script, const AllocationProgram& program,
                                                     const Ladders& grid, int effort);

}  // namespace memplan
