#pragma once

#include "planner/batch_decision.h"

namespace memplan {

/// For a model whose code loops over the batch, so that each batch needs a trace of its own: one within a few percent
/// of the largest that fits, or else 1. `traceAt` makes the model stand for a batch, and the search starts at `first`.
int64_t findLargestTracedBatch(const ModelView& model, const Job& job, int64_t first,
                               llvm::function_ref<void(int64_t)> traceAt);

}  // namespace memplan
