#pragma once

#include <memory>

#include "cost_models/runtime.h"

namespace memplan {

/// The graph as written: nodes in order, no aliasing, each tensor freed after its last use, all packed in one block.
std::unique_ptr<Runtime> loadIdealRuntime(const Graph& graph, const RuntimeOptions& options);

}  // namespace memplan
