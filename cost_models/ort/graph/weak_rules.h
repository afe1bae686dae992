#pragma once

#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// One output of a node, whose weak shape is asked for.
struct WeakQuery {
  const WorkGraph& graph;
  const WorkNode& node;
  size_t slot;

  const WeakShape& in(size_t input) const { return graph.in(node, input).weak; }
  /// Unknown where the input has no such axis.
  WeakDim dim(size_t input, int64_t axis) const;
  size_t rank() const { return graph.out(node, slot).rank(); }
  /// The true size of an output axis if inference can compute it, which spares the rules all arithmetic.
  WeakDim numberIf(bool computable, size_t axis) const;
  /// Every axis as `numberIf`.
  WeakDims numbersIf(bool computable) const;
  bool knows(size_t input) const { return graph.in(node, input).isConstant() || graph.in(node, input).propagated; }
  /// Whether it knows the values of all inputs from `first` on.
  bool knowsFrom(size_t first) const;
};

/// May give a wrong rank for a form that it does not cover; that result is dropped.
using WeakRule = WeakShape (*)(const WeakQuery&);

WeakRule weakRuleOf(const WorkNode& node);

}  // namespace memplan::ort
