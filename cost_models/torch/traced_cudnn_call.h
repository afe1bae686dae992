#pragma once

#include "core/graph.h"
#include "cost_models/torch/run_builder.h"

namespace memplan {

/// Takes the workspace of a trace's CudnnCall node. Throws BadInput where the node describes no layer.
void replayCudnnCall(const Graph& trace, const Node& call, RunBuilder& builder);

}  // namespace memplan
