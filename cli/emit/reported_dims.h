#pragma once

#include "cli/emit/deployment.h"

namespace memplan {

/// The dims of each output as the loaded model reports them, with -1 for those that it does not know. ONNX Runtime
/// knows fewer than are constant, and Triton refuses a config that differs from its view either way.
std::vector<std::vector<int64_t>> reportedOutputDims(const Deployment& deployment);

}  // namespace memplan
