#pragma once

#include "cost_models/runtime.h"
#include "job/trace.h"

namespace memplan {

/// `trace` is the job's own, or null for an export.
std::vector<Alternative> changesToTorchJob(const Graph& graph, const Trace* trace, const RuntimeOptions& options,
                                           const Point& heaviest);

}  // namespace memplan
