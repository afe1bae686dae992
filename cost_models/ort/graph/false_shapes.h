#pragma once

#include "cost_models/kernels/limit_list.h"
#include "cost_models/ort/graph/buffer_plan.h"

/// The runtime believes a file's declared shapes, and fails where it has built on a false one: a size left from an
/// earlier export, or one name on dimensions that differ.
namespace memplan::ort {

/// A tensor must not outgrow the buffer that `plan` gives it.
void addReuseLimits(const WorkGraph& graph, const BufferPlan& plan, Expr guard, LimitList& limits);

/// Whether a tensor is declared with a number that it does not always have.
bool declaresStaleSizes(const Graph& source);

/// Loads `block` again, believing those numbers, and adds what the rewrites and the buffers then need.
void addStaleSizeLimits(const Graph& source, const Block& block, const OrtProgramOptions& options, LimitList& limits);

}  // namespace memplan::ort
