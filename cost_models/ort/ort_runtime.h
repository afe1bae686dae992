#pragma once

#include <memory>

#include "cost_models/runtime.h"

namespace memplan {

/// `ort-cuda` or `ort-cpu`, by `options.name`. The caller has applied `options.precision` to `graph`.
/// Throws BadInput for an unknown version or setting, and Undecided for a size without a bound.
std::unique_ptr<Runtime> loadOrtRuntime(const Graph& graph, const RuntimeOptions& options);

}  // namespace memplan
