#pragma once

#include "core/graph.h"

namespace memplan {

/// The graph that converting the model's float32 tensors to `to` (float16 or bfloat16) would give.
Graph convertPrecision(const Graph& graph, DataType to);

}  // namespace memplan
