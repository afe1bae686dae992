#pragma once

#include <vector>

#include "core/data_type.h"
#include "core/expr.h"

namespace memplan {

/// Bounds on every element of an integer tensor.
struct ElementRange {
  Expr lo;
  Expr hi;
  /// Both ends surely occur, unless the tensor is empty. Only then can an index limit reject a shape.
  bool attained = false;
};

/// What is known of a tensor (or a sequence of them) before the model runs.
/// An optional is its content, or Form::Absent.
struct Value {
  enum class Form : uint8_t { Tensor, Sequence, Absent };

  DataType type = DataType::Undefined;
  Dims shape;
  /// The elements of a small tensor, in row-major order. Floats are encoded (float_expr.h), bools are 0 or 1.
  std::optional<Dims> elements;
  std::optional<ElementRange> range;

  Form form = Form::Tensor;
  /// Of a sequence: how many items it has. If they can be told apart they are in `items`, else each has `shape`.
  Expr length;
  std::vector<Value> items;

  size_t rank() const { return shape.size(); }
  Expr elementCount() const { return product(shape); }
  /// The size in memory, whatever the data: a formula of the dimensions alone.
  /// Throws Undecided, with the flag to add, where a data-dependent size has no bound.
  Expr bytes() const;
  /// `shape`, with each data-dependent size at its bound. Throws as `bytes` does.
  Dims boundedShape() const;
  bool hasExactShape() const;
};

}  // namespace memplan
