#pragma once

#include <map>

#include "cost_models/ort/graph/work_graph.h"

/// The edits by which a Transpose moves from a node's inputs to its outputs.
namespace memplan::ort {

/// The `perm` of a Transpose; empty for another node, or one that leaves it out.
Ints statedPermutation(const WorkNode* node);
Ints inverseOf(const Ints& perm);
/// Moves the second axis to the end.
Ints channelsToLast(size_t rank);
/// One permutation that does `first`, then `second`.
Ints composed(const Ints& first, const Ints& second);
/// What is left of `perm` once these axes of its input are gone.
Ints withoutAxes(const Ints& perm, const Ints& axes);
/// `perm` for a tensor with new axes at these places, which stay where they are.
Ints withNewAxes(const Ints& perm, const Ints& axes);

/// Whether it is a constant behind a DequantizeLinear of its own.
bool isQuantizedWeight(const WorkGraph& graph, const WorkValue& value);

class TransposeMoves {
 public:
  explicit TransposeMoves(WorkGraph& graph) : graph_(graph) {}

  /// Makes the node read a transposed input, by cancelling, merging or sharing a Transpose where it can.
  void transposeInput(WorkNode& node, size_t slot, const Ints& perm);
  /// Makes the node give untransposed outputs, and restores them by a Transpose each.
  void transposeOutputs(WorkNode& node, const Ints& perm);
  /// Gives an input leading axes of size 1, up to `rank`.
  void raiseRank(WorkNode& node, size_t slot, size_t rank);
  /// Reorders an input that lists something for each axis.
  void reorderList(WorkNode& node, size_t slot, const Ints& order);
  /// `node` permutes by `perm` what `transpose` gives: the two cancel or become one.
  void merge(WorkNode& transpose, WorkNode& node, const Ints& perm);

 private:
  TensorId addPermuted(TensorId model, const Ints& perm);
  WorkNode& addTranspose(const WorkNode& like, TensorId input, TensorId output, const Ints& perm);
  /// Gives the output of a DequantizeLinear the new shape of its input.
  void followInput(const WorkNode& dequantize);
  void cancel(WorkNode& node, TensorId original);

  WorkGraph& graph_;
  /// A constant that several nodes share stays shared when each transposes it alike. An empty list marks a new rank.
  std::map<std::tuple<TensorId, size_t, Ints>, TensorId> rewrittenConstants_;
};

}  // namespace memplan::ort
