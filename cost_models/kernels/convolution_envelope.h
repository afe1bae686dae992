#pragma once

#include "cost_models/kernels/workspace.h"

namespace memplan {

/// From convolution_envelope.tsv. Where several of its rows may apply, each term counts as in the worst of them.
Expr convolutionWorkspaceBytes(const Convolution& convolution, CudnnPass pass, const WorkspaceTarget& target);

}  // namespace memplan
