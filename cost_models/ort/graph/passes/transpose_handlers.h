#pragma once

#include "cost_models/ort/graph/passes/transpose_moves.h"

namespace memplan::ort {

/// A Transpose on its way through a node that reads it.
struct Push {
  WorkGraph& graph;
  TransposeMoves& moves;
  WorkNode& transpose;
  WorkNode& node;
  Ints perm;
  llvm::ArrayRef<size_t> slots;  ///< The inputs that must be transposed alike.
};

/// How an operator lets a Transpose through.
struct TransposeHandler {
  enum class Inputs : uint8_t { First, All, NonScalar };

  /// Changes nothing where it returns false. Null where the operator stops every Transpose.
  bool (*push)(const Push&) = nullptr;
  Inputs inputs = Inputs::First;
  /// Whether a Transpose is left behind the node.
  bool passesItOn = true;
};

TransposeHandler transposeHandlerOf(const WorkNode& node);

}  // namespace memplan::ort
