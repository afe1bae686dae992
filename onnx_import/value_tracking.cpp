#include "onnx_import/value_tracking.h"

#include <llvm/ADT/STLExtras.h>

#include <utility>

#include "core/error.h"
#include "core/limits.h"
#include "onnx_import/rule_context.h"

namespace memplan {
namespace {

/// Past this many symbolic elements, their minimum and maximum would be long formulas of little use.
constexpr size_t kFoldedElements = 16;

}  // namespace

std::optional<Coordinates> trackedSizes(llvm::ArrayRef<Expr> shape) {
  Coordinates sizes;
  int64_t count = 1;
  for (const Expr size : shape) {
    if (!size.isConstant() || size.value() < 0) return std::nullopt;
    sizes.push_back(size.value());
    count = saturatingMul(count, size.value());
  }
  return count <= static_cast<int64_t>(limits::kTrackedElements) ? std::optional(sizes) : std::nullopt;
}

int64_t offsetOf(llvm::ArrayRef<int64_t> place, llvm::ArrayRef<Expr> shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < place.size(); ++axis) offset = offset * shape[axis].value() + place[axis];
  return offset;
}

std::optional<Dims> elementsOf(llvm::ArrayRef<Expr> shape,
                               llvm::function_ref<std::optional<Expr>(const Coordinates&)> element) {
  const auto sizes = trackedSizes(shape);
  if (!sizes) return std::nullopt;
  Dims elements;
  if (llvm::is_contained(*sizes, 0)) return elements;
  try {
    for (Coordinates place(sizes->size(), 0);;) {
      const auto next = element(place);
      if (!next) return std::nullopt;
      elements.push_back(*next);
      size_t axis = place.size();
      for (; axis > 0 && ++place[axis - 1] == (*sizes)[axis - 1]; --axis) place[axis - 1] = 0;
      if (axis == 0) return elements;
    }
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

Expr broadcastElement(const Value& value, llvm::ArrayRef<int64_t> place) {
  Coordinates own(place.end() - value.rank(), place.end());
  for (size_t axis = 0; axis < own.size(); ++axis) own[axis] = std::min(own[axis], value.shape[axis].value() - 1);
  return (*value.elements)[offsetOf(own, value.shape)];
}

std::optional<ElementRange> rangeOf(const Value& value) {
  if (!isInteger(value.type)) return std::nullopt;
  if (value.elements && !value.elements->empty()) {
    const Dims& elements = *value.elements;
    if (elements.size() <= kFoldedElements || llvm::all_of(elements, [](Expr e) { return e.isConstant(); })) {
      ElementRange range = {elements.front(), elements.front(), true};
      for (const Expr element : elements) range = {minimum(range.lo, element), maximum(range.hi, element), true};
      return range;
    }
  }
  if (!value.range && value.type == DataType::Bool) return ElementRange{0, 1};
  return value.range;
}

std::optional<ElementRange> rangeOfPart(const Value& value) {
  auto range = rangeOf(value);
  if (range) range->attained = range->lo == range->hi;
  return range;
}

Value reshaped(const Value& value, Dims shape) {
  Value result{.type = value.type, .shape = std::move(shape), .elements = value.elements, .range = value.range};
  if (result.elements && !trackedSizes(result.shape)) {
    result.range = rangeOf(value);
    result.elements.reset();
  }
  return result;
}

Value withUniformItems(Value value, RuleHost& host) {
  if (value.items.empty()) return value;
  std::vector<Value> items = std::exchange(value.items, {});
  for (const Value& item : items) padToRank(value, item.rank());
  for (Value& item : items) padToRank(item, value.rank());
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    Expr least = items.front().shape[axis];
    Expr most = least;
    for (const Value& item : items) {
      least = minimum(least, item.shape[axis]);
      most = maximum(most, item.shape[axis]);
    }
    value.shape[axis] = host.dataDependent("an item's size", least, most);
  }
  return value;
}

void padToRank(Value& value, size_t rank) {
  if (value.rank() < rank) value.shape.insert(value.shape.begin(), rank - value.rank(), 1);
}

}  // namespace memplan
