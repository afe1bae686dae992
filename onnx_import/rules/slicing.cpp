#include <llvm/ADT/STLExtras.h>

#include <numeric>

#include "core/limits.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

/// The elements first, first + step, ... of one axis.
struct AxisCut {
  Expr first = 0;
  Expr step = 1;
  Expr count;
};

AxisCut cutAxis(RuleContext& node, Expr size, Expr start, Expr end, Expr step) {
  constexpr int64_t kNoEnd = std::numeric_limits<int32_t>::max();
  node.require(logicalNot(equal(step, 0)), "its step must not be 0");
  const bool forward = step.bounds().lo >= 0;
  if (!forward && step.bounds().hi > 0) return {node.dataDependent(0, size), 1, node.dataDependent(0, size)};
  const auto place = [&](Expr index, Expr lo, Expr hi) {
    if (index.bounds().lo >= kNoEnd) return hi;
    if (index.bounds().hi <= -kNoEnd) return lo;
    if (index.bounds().hi < 0) return maximum(index + size, lo);
    const Expr fromStart = minimum(index, hi);
    return index.bounds().lo >= 0 ? fromStart : clamp(select(less(index, 0), index + size, index), lo, hi);
  };
  const Expr first = forward ? place(start, 0, size) : place(start, 0, size - 1);
  // Against the specification, ONNX Runtime reads the largest integer as "to the end" also when stepping back.
  const Expr last = forward ? place(end, 0, size) : end.bounds().lo >= kNoEnd ? -1 : place(end, -1, size - 1);
  if (step.isConstant()) step = std::clamp(step.value(), -limits::kDimension, limits::kDimension);
  Expr count = maximum(forward ? ceilDiv(last - first, step) : ceilDiv(first - last, -step), 0);
  if (!forward && size.bounds().lo <= 0) count = minimum(count, size);
  if (forward && start.isDataDependent() && end.isDataDependent() && (end - start).bounds().lo >= 0) {
    count = minimum(count, end - start);
  }
  return {first, step, count};
}

Value cutValue(const Value& input, llvm::ArrayRef<AxisCut> cuts) {
  Value output{.type = input.type};
  for (const AxisCut& cut : cuts) output.shape.push_back(cut.count);
  if (input.elements) {
    output.elements = elementsOf(output.shape, [&](Coordinates at) -> std::optional<Expr> {
      for (size_t i = 0; i < at.size(); ++i) {
        const auto row = (cuts[i].first + cuts[i].step * at[i]).constant();
        if (!row || *row < 0 || *row >= input.shape[i].value()) return std::nullopt;
        at[i] = *row;
      }
      return broadcastElement(input, at);
    });
  }
  if (!output.elements) output.range = rangeOfPart(input);
  return output;
}

llvm::SmallVector<AxisCut, 4> wholeAxes(const Dims& shape) {
  llvm::SmallVector<AxisCut, 4> cuts;
  for (const Expr size : shape) cuts.push_back({.count = size});
  return cuts;
}

std::vector<int64_t> leadingAxes(size_t count) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void slice(RuleContext& node) {
  const Value& input = node.input(0);
  const auto starts = node.integersFrom("starts", 1);
  const auto ends = node.integersFrom("ends", 2);
  if (!starts || !ends) RuleContext::malformed("its starts or ends are missing");
  std::vector<int64_t> axes = node.constantsFrom("axes", 3).value_or(std::vector<int64_t>());
  if (axes.empty()) axes = leadingAxes(starts->size());
  Dims steps = node.integersFrom("steps", 4).value_or(Dims());
  if (steps.empty()) steps.assign(starts->size(), 1);
  if (ends->size() != starts->size() || axes.size() != starts->size() || steps.size() != starts->size()) {
    RuleContext::reject("its starts, ends, axes and steps must be equal in number");
  }
  auto cuts = wholeAxes(input.shape);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = node.axis(axes[i], input.rank());
    cuts[axis] = cutAxis(node, input.shape[axis], (*starts)[i], (*ends)[i], steps[i]);
  }
  node.setOutput(0, cutValue(input, cuts));
}

Dims splitLengths(RuleContext& node, Expr total) {
  const auto count = static_cast<int64_t>(node.outputCount());
  if (count == 0) RuleContext::malformed("it has no output");
  if (const auto given = node.integersFrom("split", 1); given && !given->empty()) {
    if (std::ssize(*given) != count) RuleContext::reject("it must have one length for each output");
    node.requireEqual(sum(*given), total, "the sum of its lengths and its input's must be equal");
    Dims lengths;
    for (const Expr length : *given) lengths.push_back(length.isDataDependent() ? clamp(length, 0, total) : length);
    return lengths;
  }
  if (node.findAttribute("num_outputs") == nullptr) {
    node.require(equal(floorMod(total, count), 0), "its input must divide evenly");
    return Dims(count, floorDiv(total, count));
  }
  Dims lengths(count, ceilDiv(total, count));
  lengths.back() = total - lengths.front() * (count - 1);
  return lengths;
}

void splitAxis(RuleContext& node) {
  const Value& input = node.input(0);
  const size_t axis = node.axisAttribute("axis", 0, input.rank());
  auto cuts = wholeAxes(input.shape);
  size_t index = 0;
  for (const Expr length : splitLengths(node, input.shape[axis])) {
    cuts[axis].count = length;
    node.setOutput(index++, cutValue(input, cuts));
    cuts[axis].first = cuts[axis].first + length;
  }
}

void concat(RuleContext& node) {
  // ONNX Runtime passes over an empty input, whatever its other sizes are.
  llvm::SmallVector<const Value*, 8> parts;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (!llvm::is_contained(node.shape(i), Expr(0))) parts.push_back(&node.input(i));
  }
  for (size_t i = 0, count = parts.empty() ? node.inputCount() : 0; i < count; ++i) parts.push_back(&node.input(i));
  if (parts.empty()) RuleContext::malformed("it has no input");
  Dims shape = parts.front()->shape;
  const size_t axis = node.axis(node.attribute("axis").integer, shape.size());
  Dims lengths;
  for (const Value* part : parts) {
    if (part->rank() != shape.size()) RuleContext::reject("its inputs must have one rank");
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i != axis) shape[i] = node.requireEqual(shape[i], part->shape[i], "its inputs' other sizes must be equal");
    }
    lengths.push_back(part->shape[axis]);
  }
  shape[axis] = sum(lengths);
  Value& output = node.setOutput(0, parts.front()->type, shape);
  if (llvm::all_of(parts, [&](const Value* part) { return part->elements && part->type == output.type; })) {
    output.elements = elementsOf(shape, [&](Coordinates at) {
      const Value* const* part = parts.begin();
      for (; at[axis] >= (*part)->shape[axis].value(); ++part) at[axis] -= (*part)->shape[axis].value();
      return broadcastElement(**part, at);
    });
  }
  if (output.elements || parts.size() > limits::kRank) return;
  output.range = rangeOfPart(*parts.front());
  for (const Value* part : llvm::drop_begin(parts)) {
    const auto range = output.range ? rangeOf(*part) : std::nullopt;
    if (range) output.range = {minimum(output.range->lo, range->lo), maximum(output.range->hi, range->hi)};
    if (!range) output.range.reset();
  }
}

void pad(RuleContext& node) {
  const Value& input = node.input(0);
  const auto pads = node.integersFrom("pads", 1);
  const std::vector<int64_t> axes = node.hasInput(3) ? node.constants(3) : leadingAxes(input.rank());
  if (!pads || pads->size() != 2 * axes.size()) RuleContext::reject("it must have two pads for each axis");
  Dims shape = input.shape;
  Dims before(shape.size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = node.axis(axes[i], shape.size());
    before[axis] = (*pads)[i];
    shape[axis] = sum({shape[axis], (*pads)[i], (*pads)[i + axes.size()]});
  }
  Value& output = node.setOutput(0, input.type, shape);
  if (!input.elements || !isInteger(input.type) || node.textAttribute("mode", "constant") != "constant") return;
  const Expr fill = node.hasInput(2) && node.input(2).elementCount() == 1 ? node.integer(2) : 0;
  output.elements = elementsOf(shape, [&](Coordinates at) -> std::optional<Expr> {
    for (size_t i = 0; i < at.size(); ++i) {
      const auto row = (at[i] - before[i]).constant();
      if (!row) return std::nullopt;
      if (*row < 0 || *row >= input.shape[i].value()) return fill;
      at[i] = *row;
    }
    return broadcastElement(input, at);
  });
}

constexpr OperatorRule kSlicingRules[] = {
    {"Concat", concat}, {"DynamicSlice", slice}, {"Pad", pad},
    {"Slice", slice},   {"Split", splitAxis},    {"Pad", pad, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> slicingRules() { return kSlicingRules; }

}  // namespace memplan
