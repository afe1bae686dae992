#pragma once

#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// Adds to the weak shapes of the node's outputs what plain ONNX inference gives. That inference keeps names through
/// copies, but invents none and does no arithmetic on them. It does nothing unless an input has changed.
void inferWeakShapes(WorkGraph& graph, WorkNode& node);
void inferWeakShapes(WorkGraph& graph);

/// The permutation of a Transpose node.
Ints permutationOf(const WorkGraph& graph, const WorkNode& transpose);

}  // namespace memplan::ort
