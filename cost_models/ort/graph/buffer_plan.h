#pragma once

#include <vector>

#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// Which tensors of the planned provider share a buffer, and when it goes back. A buffer is known by its first owner.
struct BufferPlan {
  /// The nodes of that provider, in order.
  std::vector<const WorkNode*> steps;
  /// For each tensor. A tensor that owns itself is requested when its node runs.
  std::vector<TensorId> owner;
  /// For each step, in the runtime's order.
  std::vector<llvm::SmallVector<TensorId, 2>> releasedAfter;
  /// Buffers that no node reads, other than the graph's outputs. They go back when the run ends.
  std::vector<TensorId> unread;
};

BufferPlan planBuffers(WorkGraph& graph);

}  // namespace memplan::ort
