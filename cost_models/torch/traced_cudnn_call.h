#pragma once

#include "cost_models/torch/run_builder.h"
#include "job/trace.h"

namespace memplan {

/// Takes the call's workspace where `guard` is 1. Throws BadInput where it describes no layer.
void replayCudnnCall(const TracedCudnnCall& call, llvm::ArrayRef<Expr> formulas, Expr guard, RunBuilder& builder);

}  // namespace memplan
