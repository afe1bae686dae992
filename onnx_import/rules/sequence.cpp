#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

const Value& sequenceInput(const RuleContext& node) {
  const Value& value = node.anyInput(0);
  if (value.form != Value::Form::Sequence) RuleContext::reject("input 0 must be a sequence");
  return value;
}

bool listsItems(const Value& sequence) { return !sequence.items.empty() || sequence.length == 0; }

void setListed(RuleContext& node, DataType type, std::vector<Value> items) {
  const auto length = static_cast<int64_t>(items.size());
  node.setOutput(0, {.type = type, .form = Value::Form::Sequence, .length = length, .items = std::move(items)});
}

void setUniform(RuleContext& node, DataType type, Dims shape, Expr length) {
  node.setOutput(0, {.type = type, .shape = std::move(shape), .form = Value::Form::Sequence, .length = length});
}

/// A shape that stands for either of two.
Dims eitherShape(RuleContext& node, Dims a, const Dims& b) {
  if (a.size() != b.size()) RuleContext::undecided("its sequence mixes ranks at positions that only the run decides");
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) a[i] = node.dataDependent(minimum(a[i], b[i]), maximum(a[i], b[i]));
  }
  return a;
}

Dims anyItemShape(RuleContext& node, const Value& sequence) {
  if (sequence.items.empty()) return sequence.shape;
  Dims shape = sequence.items.front().shape;
  for (const Value& item : sequence.items) shape = eitherShape(node, shape, item.shape);
  return shape;
}

/// The item that input `index` points at, if that is known. `last` is the highest valid position, and the default.
std::optional<size_t> listedPosition(RuleContext& node, size_t index, Expr last) {
  const Value& sequence = sequenceInput(node);
  const Expr position = node.hasInput(index) ? node.integer(index) : last;
  node.require(
      logicalAnd(lessEqual(0, last), logicalAnd(lessEqual(-sequence.length, position), lessEqual(position, last))),
      "its position must lie within the sequence");
  if (!listsItems(sequence) || !position.isConstant()) return std::nullopt;
  return position.value() + (position.value() < 0 ? sequence.items.size() : 0);
}

void sequenceEmpty(RuleContext& node) { setListed(node, node.typeAttribute("dtype", DataType::Float32), {}); }

void sequenceConstruct(RuleContext& node) {
  std::vector<Value> items;
  items.reserve(node.inputCount());
  for (size_t i = 0; i < node.inputCount(); ++i) items.push_back(node.input(i));
  setListed(node, node.type(0), std::move(items));
}

void sequenceInsert(RuleContext& node) {
  const Value& sequence = sequenceInput(node);
  const Value& item = node.input(1);
  const auto position = listedPosition(node, 2, sequence.length);
  if (position && sequence.items.size() < limits::kTrackedElements) {
    std::vector<Value> items = sequence.items;
    items.insert(items.begin() + *position, item);
    return setListed(node, item.type, std::move(items));
  }
  const Dims shape = sequence.length == 0 ? item.shape : eitherShape(node, anyItemShape(node, sequence), item.shape);
  setUniform(node, item.type, shape, sequence.length + 1);
}

void sequenceErase(RuleContext& node) {
  const Value& sequence = sequenceInput(node);
  if (const auto position = listedPosition(node, 1, sequence.length - 1)) {
    std::vector<Value> items = sequence.items;
    items.erase(items.begin() + *position);
    return setListed(node, sequence.type, std::move(items));
  }
  setUniform(node, sequence.type, anyItemShape(node, sequence), sequence.length - 1);
}

void sequenceAt(RuleContext& node) {
  const Value& sequence = sequenceInput(node);
  if (const auto position = listedPosition(node, 1, sequence.length - 1)) {
    node.setOutput(0, sequence.items[*position]);
  } else {
    node.setOutput(0, sequence.type, anyItemShape(node, sequence));
  }
}

void sequenceLength(RuleContext& node) {
  node.setOutput(0, DataType::Int64, {}).elements = Dims{sequenceInput(node).length};
}

/// A part of the input that has `size` along `axis`.
Dims partShape(const RuleContext& node, size_t axis, Expr size) {
  Dims shape = node.shape(0);
  shape[axis] = size;
  // The specification ignores keepdims once a split is given; ONNX Runtime ignores it only for a list.
  const bool listed = node.hasInput(1) && !node.shape(1).empty();
  if (size == 1 && !listed && !node.flag("keepdims", true)) shape.erase(shape.begin() + axis);
  return shape;
}

void splitIntoSizes(RuleContext& node, size_t axis, const Dims& sizes) {
  std::vector<Value> items;
  for (const Expr size : sizes) items.push_back({.type = node.type(0), .shape = partShape(node, axis, size)});
  setListed(node, node.type(0), std::move(items));
}

void splitIntoChunks(RuleContext& node, size_t axis, Expr chunk) {
  const Expr total = node.shape(0)[axis];
  node.require(less(0, chunk), "its chunk size must be positive");
  const Expr count = ceilDiv(total, maximum(chunk, 1));
  if (count.isConstant() && count.value() <= static_cast<int64_t>(limits::kTrackedElements)) {
    Dims sizes(std::max<int64_t>(count.value(), 0), chunk);
    if (!sizes.empty()) sizes.back() = total - (count - 1) * chunk;
    return splitIntoSizes(node, axis, sizes);
  }
  const bool even = floorMod(total, chunk) == 0;
  setUniform(node, node.type(0), partShape(node, axis, even ? chunk : node.dataDependent(1, minimum(chunk, total))),
             count);
}

void splitToSequence(RuleContext& node) {
  const size_t axis = node.axisAttribute("axis", 0, node.shape(0).size());
  if (!node.hasInput(1)) return splitIntoChunks(node, axis, 1);
  const Value& split = node.input(1);
  if (split.shape.empty()) return splitIntoChunks(node, axis, node.integer(1));
  const Expr total = node.shape(0)[axis];
  if (!split.elements) {
    const Expr largest = split.range ? minimum(split.range->hi, total) : total;
    return setUniform(node, node.type(0), partShape(node, axis, node.dataDependent(0, largest)), split.elementCount());
  }
  const Dims sizes = node.integers(1);
  for (const Expr size : sizes) node.require(lessEqual(0, size), "its sizes must not be negative");
  node.requireEqual(sum(sizes), total, "its parts' total and its input's size must be equal");
  splitIntoSizes(node, axis, sizes);
}

void concatFromSequence(RuleContext& node) {
  const Value& sequence = sequenceInput(node);
  node.require(less(0, sequence.length), "its sequence must not be empty");
  const bool stacks = node.flag("new_axis");
  Dims shape = sequence.items.empty() ? sequence.shape : sequence.items.front().shape;
  const size_t axis = node.axis(node.attribute("axis").integer, shape.size() + (stacks ? 1 : 0));
  for (size_t item = 1; item < sequence.items.size(); ++item) {
    const Dims& part = sequence.items[item].shape;
    if (part.size() != shape.size()) RuleContext::reject("its items must have one rank");
    for (size_t i = 0; i < shape.size(); ++i) {
      shape[i] = i == axis && !stacks ? shape[i] + part[i]
                                      : node.requireEqual(shape[i], part[i], "its items' other sizes must be equal");
    }
  }
  if (stacks) {
    shape.insert(shape.begin() + axis, sequence.length);
  } else if (sequence.items.empty()) {
    shape[axis] = shape[axis] * sequence.length;
  }
  node.setOutput(0, sequence.type, shape);
}

void optional(RuleContext& node) {
  node.setOutput(0, node.hasInput(0) ? node.anyInput(0) : Value{.form = Value::Form::Absent});
}

bool hasElement(const RuleContext& node) { return node.hasInput(0) && node.anyInput(0).form != Value::Form::Absent; }

void optionalHasElement(RuleContext& node) {
  node.setOutput(0, DataType::Bool, {}).elements = Dims{hasElement(node) ? 1 : 0};
}

void optionalGetElement(RuleContext& node) {
  if (!hasElement(node)) RuleContext::reject("its optional must not be empty");
  node.setOutput(0, node.anyInput(0));
}

constexpr OperatorRule kSequenceRules[] = {
    {"ConcatFromSequence", concatFromSequence},
    {"Optional", optional},
    {"OptionalGetElement", optionalGetElement},
    {"OptionalHasElement", optionalHasElement},
    {"SequenceAt", sequenceAt},
    {"SequenceConstruct", sequenceConstruct},
    {"SequenceEmpty", sequenceEmpty},
    {"SequenceErase", sequenceErase},
    {"SequenceInsert", sequenceInsert},
    {"SequenceLength", sequenceLength},
    {"SplitToSequence", splitToSequence},
};

}  // namespace

llvm::ArrayRef<OperatorRule> sequenceRules() { return kSequenceRules; }

}  // namespace memplan
