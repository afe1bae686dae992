#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "core/graph.h"
#include "cost_models/kernels/workspace.h"

namespace memplan {

/// The layer as which cuDNN runs an ONNX node; empty for any other node. `shapeOf` must give no data-dependent size.
std::optional<CudnnLayer> cudnnLayerOf(const Node& node, DataType type, llvm::function_ref<Dims(TensorId)> shapeOf);

}  // namespace memplan
