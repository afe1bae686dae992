#pragma once

#include "cost_models/runtime.h"

namespace memplan {

/// The changes to a PyTorch job that apply to this model. Some may save nothing, or turn out not to load.
std::vector<Alternative> changesToTorchJob(const Graph& graph, const RuntimeOptions& options, const Point& heaviest);

}  // namespace memplan
