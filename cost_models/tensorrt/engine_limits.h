#pragma once

#include <vector>

#include "core/graph.h"

namespace memplan {

/// What a TensorRT engine needs of `graph`, before its layers are fused: operators that it can build, and tensors of
/// fewer than 2^31 elements. Throws Undecided for a size without a bound.
std::vector<Requirement> engineLimits(const Graph& graph);

}  // namespace memplan
