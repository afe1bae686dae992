#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "core/value.h"

/// What rules share to carry the elements of small tensors, and the range of large ones, through a node.
namespace memplan {

class RuleHost;

/// Sizes, or a place, in a tensor whose elements are tracked.
using Coordinates = llvm::SmallVector<int64_t, 4>;

/// The sizes as numbers, if they are fixed and the tensor is small enough to track.
std::optional<Coordinates> trackedSizes(llvm::ArrayRef<Expr> shape);
/// The row-major position of `place`.
int64_t offsetOf(llvm::ArrayRef<int64_t> place, llvm::ArrayRef<Expr> shape);
/// Calls `element` for each place in row-major order. Empty if the tensor is not tracked, if an element is unknown,
/// or if one overflows: arithmetic on a "no end" constant is no fault of the model.
std::optional<Dims> elementsOf(llvm::ArrayRef<Expr> shape,
                               llvm::function_ref<std::optional<Expr>(const Coordinates&)> element);
/// The element that broadcasting puts at `place`. `value` has elements.
Expr broadcastElement(const Value& value, llvm::ArrayRef<int64_t> place);

/// From the elements or the range of an integer tensor.
std::optional<ElementRange> rangeOf(const Value& value);
/// The range of some of its elements.
std::optional<ElementRange> rangeOfPart(const Value& value);
/// The same elements in another shape.
Value reshaped(const Value& value, Dims shape);

/// A sequence with one shape that stands for any of its items: a size in which they differ becomes data-dependent.
/// Other values are unchanged.
Value withUniformItems(Value value, RuleHost& host);
/// Adds leading sizes of 1 up to `rank`.
void padToRank(Value& value, size_t rank);

}  // namespace memplan
