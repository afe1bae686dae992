#pragma once

#include <memory>

#include "cost_models/runtime.h"

namespace memplan {

/// An estimate of a TensorRT engine: weights once, and for each execution context its inputs, its outputs and one
/// block of activations at fixed offsets. A run stands for a profile whose largest shape is that run's.
std::unique_ptr<Runtime> loadTensorRtRuntime(const Graph& graph, const RuntimeOptions& options);

}  // namespace memplan
