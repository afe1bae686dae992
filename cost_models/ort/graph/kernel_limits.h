#pragma once

#include "cost_models/kernels/limit_list.h"
#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// Whether the node stands for a TensorRT plugin.
bool isTensorRtPlugin(const Node& node);

/// A model with a plugin, or with a node whose types clash, does not load, whether or not the node would run.
void addLoadingLimits(const Graph& source, LimitList& limits);

/// What the kernels of a rewritten graph refuse, or get wrong, at the shapes where `guard` holds.
void addKernelLimits(WorkGraph& graph, Expr guard, LimitList& limits);

}  // namespace memplan::ort
