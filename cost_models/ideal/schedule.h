#pragma once

#include <vector>

#include "core/program.h"

namespace memplan {

/// For each tensor, the tensor whose buffer holds it: itself, the one that it is a view of, or kNoTensor where it
/// takes no device memory.
using StorageMap = std::vector<TensorId>;

/// Every tensor has a buffer of its own.
StorageMap separateStorage(const Graph& graph);

/// Runs the nodes in order. A node's outputs are allocated before it runs, and a buffer is freed after its last use;
/// the model's outputs stay. The branches of an If follow one another, so the larger one counts.
/// Throws Undecided for a size without a bound.
AllocationProgram scheduleInOrder(const Graph& graph, const StorageMap& storage);

}  // namespace memplan
