#pragma once

#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {

/// The most that cuDNN asks of the arena for this node, after its outputs and its scratch. 0 on the CPU.
Expr cudnnWorkspaceBytes(const KernelCall& call);
/// The most that a recurrent kernel holds for cuDNN's dropout from load on, though it drops nothing. 0 for others.
int64_t cudnnStateBytes(const KernelCall& call);

}  // namespace memplan::ort
