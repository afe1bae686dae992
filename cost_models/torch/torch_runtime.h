#pragma once

#include "cost_models/runtime.h"

namespace memplan {

/// Eager PyTorch under its caching allocator. Throws BadInput or Undecided.
std::unique_ptr<Runtime> loadTorchRuntime(const Graph& graph, const RuntimeOptions& options, int capability);

}  // namespace memplan
