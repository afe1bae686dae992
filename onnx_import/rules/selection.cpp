#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

// Operators that select by the data. Each size gets the tightest bound that holds for any data.

ElementRange indicesBelow(llvm::ArrayRef<Expr> sizes) {
  Expr largest = sizes.front();
  for (const Expr size : sizes) largest = maximum(largest, size);
  return {0, largest - 1};
}

/// How many of the first `limit` elements are not zero.
Expr countNonZero(RuleContext& node, const Value& value, Expr limit) {
  if (value.elements &&
      llvm::all_of(*value.elements, [&](Expr element) { return isInteger(value.type) || element.isConstant(); })) {
    Dims hits;
    for (const auto& element : llvm::enumerate(*value.elements)) {
      hits.push_back(
          logicalAnd(less(static_cast<int64_t>(element.index()), limit), logicalNot(equal(element.value(), 0))));
    }
    return sum(hits);
  }
  const Expr candidates = minimum(value.elementCount(), limit);
  // Opsets without Range write it as NonZero of a tensor of ones.
  if (value.range && less(0, value.range->lo) == 1) return candidates;
  return node.dataDependent(0, candidates);
}

/// The coordinates of a constant's non-zero elements, one row for each axis.
std::optional<Dims> nonZeroCoordinates(const Value& value) {
  if (!value.elements || !llvm::all_of(*value.elements, [](Expr element) { return element.isConstant(); })) return {};
  Dims coordinates;
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    const Expr stride = product(llvm::makeArrayRef(value.shape).drop_front(axis + 1));
    for (const auto& element : llvm::enumerate(*value.elements)) {
      if (element.value() == 0) continue;
      coordinates.push_back(floorMod(floorDiv(static_cast<int64_t>(element.index()), stride), value.shape[axis]));
    }
  }
  return coordinates.size() <= limits::kTrackedElements ? std::optional(coordinates) : std::nullopt;
}

void nonZero(RuleContext& node) {
  Value input = node.input(0);
  // The specification gives a scalar no coordinates; ONNX Runtime gives it one.
  if (input.shape.empty()) input.shape = {1};
  const Expr count = countNonZero(node, input, input.elementCount());
  Value& output = node.setOutput(0, DataType::Int64, {static_cast<int64_t>(input.rank()), count});
  output.elements = nonZeroCoordinates(input);
  output.range = indicesBelow(input.shape);
  output.range->attained = count == input.elementCount();
}

/// The input's shape and the axis to select along; without that attribute, the flattened input's.
std::pair<Dims, size_t> selectedAxis(const RuleContext& node) {
  if (node.findAttribute("axis") == nullptr) return {{node.input(0).elementCount()}, 0};
  return {node.shape(0), node.axisAttribute("axis", 0, node.shape(0).size())};
}

void setSelected(RuleContext& node, Dims shape) {
  auto& range = node.setOutput(0, node.type(0), std::move(shape)).range;
  if (const auto& all = node.input(0).range) range = {all->lo, all->hi};
}

void compress(RuleContext& node) {
  auto [shape, axis] = selectedAxis(node);
  shape[axis] = countNonZero(node, node.input(1), shape[axis]);
  setSelected(node, shape);
}

/// `inverseIndex` is the output that maps each element to its unique one; the last output counts them.
void findUnique(RuleContext& node, size_t inverseIndex) {
  auto [shape, axis] = selectedAxis(node);
  const Expr total = shape[axis];
  const auto& range = node.input(0).range;
  const Expr most = range && shape.size() == 1 ? clamp(range->hi - range->lo + 1, 0, total) : total;
  const Expr count = node.dataDependent(minimum(total, 1), most);
  shape[axis] = count;
  setSelected(node, shape);
  node.setOutput(1, DataType::Int64, {count}).range = indicesBelow(total);
  node.setOutput(inverseIndex, DataType::Int64, {total}).range = indicesBelow(count);
  node.setOutput(inverseIndex + 1, DataType::Int64, {count}).range = {1, total};
}

void unique(RuleContext& node) { findUnique(node, 2); }

void microsoftUnique(RuleContext& node) { findUnique(node, 1); }

void nonMaxSuppression(RuleContext& node) {
  const Dims& boxes = node.shape(0, 3);
  const Dims& scores = node.shape(1, 3);
  node.requireEqual(boxes[0], scores[0], "its boxes' batch and its scores' must be equal");
  Expr perClass = node.requireEqual(boxes[1], scores[2], "its boxes and its scores must be equal in number");
  if (!node.hasInput(2)) {
    perClass = 0;
  } else if (node.input(2).elements) {
    perClass = minimum(maximum(node.integer(2), 0), perClass);
  }
  const Expr count = perClass == 0 ? 0 : node.dataDependent(0, scores[0] * scores[1] * perClass);
  node.setOutput(0, DataType::Int64, {count, 3}).range = indicesBelow(scores);
}

/// TensorRT's plugin pads its results to a fixed number.
void efficientNms(RuleContext& node) {
  const Expr batch = node.shape(0, 3, 4)[0];
  const int64_t kept = node.positiveAttribute("max_output_boxes");
  node.setOutput(0, DataType::Int32, {batch, 1}).range = {0, kept};
  node.setOutput(1, node.type(0), {batch, kept, 4});
  node.setOutput(2, node.type(0), {batch, kept});
  node.setOutput(3, DataType::Int32, {batch, kept});
}

void dynamicTimeWarping(RuleContext& node) {
  const auto sides = llvm::makeArrayRef(node.shape(0, 2, 3)).take_back(2);
  const Expr steps = node.dataDependent(maximum(sides[0], sides[1]), sides[0] + sides[1]);
  node.setOutput(0, DataType::Int32, {2, steps}).range = indicesBelow(sides);
}

constexpr OperatorRule kSelectionRules[] = {
    {"Compress", compress},
    {"EfficientNMS_TRT", efficientNms},
    {"NonMaxSuppression", nonMaxSuppression},
    {"NonZero", nonZero},
    {"Unique", unique},
    {"DynamicTimeWarping", dynamicTimeWarping, kMicrosoftDomain},
    {"Unique", microsoftUnique, kMicrosoftDomain},
    {"EfficientNMS_TRT", efficientNms, "TRT"},
    {"EfficientNMS_TRT", efficientNms, "trt.plugins"},
};

}  // namespace

llvm::ArrayRef<OperatorRule> selectionRules() { return kSelectionRules; }

}  // namespace memplan
