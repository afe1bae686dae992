#pragma once

#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// Gives the CPU the nodes that have no CUDA kernel, and the arithmetic on shapes.
void assignProviders(WorkGraph& graph);

/// Adds a Memcpy node for each tensor that is written on one side and read on the other, and sets `onHost`.
void insertCopies(WorkGraph& graph);

/// The bytes of each weight that the planned provider holds.
std::vector<int64_t> weightsOnProvider(WorkGraph& graph);

/// In the order in which they are made. A weight that is only copied is not among weightsOnProvider.
std::vector<RepackedWeight> repackedWeights(WorkGraph& graph);

}  // namespace memplan::ort
