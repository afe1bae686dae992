#include <utility>

#include "core/float_expr.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/rules/scalar_math.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

void shapeOfInput(RuleContext& node) {
  const Dims& shape = node.shape(0);
  const auto rank = static_cast<int64_t>(shape.size());
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(node.intAttribute("start", 0));
  const int64_t end = std::max(start, place(node.intAttribute("end", rank)));
  node.setOutput(0, DataType::Int64, {end - start}).elements = Dims(shape.begin() + start, shape.begin() + end);
}

void sizeOfInput(RuleContext& node) {
  node.setOutput(0, DataType::Int64, {}).elements = Dims{node.input(0).elementCount()};
}

void constantOfShape(RuleContext& node) {
  Value fill{.type = DataType::Float32, .elements = Dims{floatConstant(0)}};
  if (const Attribute* value = node.findAttribute("value"); value != nullptr && value->tensor) fill = *value->tensor;
  Value& output = node.setOutput(0, fill.type, node.integers(0));
  if (!fill.elements || fill.elements->size() != 1) return;
  output.elements = elementsOf(output.shape, [&](const Coordinates&) { return fill.elements->front(); });
  output.range = rangeOf(fill);
}

void floatRange(RuleContext& node, Value& output) {
  const auto precision = precisionOf(output.type);
  Dims bounds;
  for (size_t i = 0; i < 3 && precision; ++i) {
    if (!node.hasInput(i)) bounds.push_back(floatConstant(1));
    if (node.hasInput(i) && node.floats(i) && node.floats(i)->size() == 1) bounds.push_back(node.floats(i)->front());
  }
  if (bounds.size() != 3) {
    output.shape = {node.dataDependent(0, std::nullopt)};
    return;
  }
  node.require(logicalNot(*applyBinary(BinaryOp::Equal, output.type, bounds[2], floatConstant(0))),
               "its step must not be 0");
  // ONNX Runtime divides in double.
  const Expr span = floatBinary(Op::FloatSub, bounds[1], bounds[0], *precision);
  const Expr steps = floatBinary(Op::FloatDiv, span, bounds[2], Precision::Double);
  output.shape = {maximum(floatToInt(floatUnary(Op::FloatCeil, steps, Precision::Double)), 0)};
  Expr next = bounds[0];
  if (!next.isConstant() || !bounds[2].isConstant()) return;
  output.elements = elementsOf(output.shape, [&](const Coordinates&) {
    return std::exchange(next, floatBinary(Op::FloatAdd, next, bounds[2], *precision));
  });
}

void range(RuleContext& node) {
  Value& output = node.setOutput(0, node.type(0), {});
  if (!isInteger(output.type)) return floatRange(node, output);
  const Expr start = node.integer(0);
  const Expr step = node.hasInput(2) ? node.integer(2) : 1;
  node.require(logicalNot(equal(step, 0)), "its step must not be 0");
  const Expr count = maximum(ceilDiv(node.integer(1) - start, step), 0);
  output.shape = {count};
  output.elements = elementsOf(output.shape, [&](const Coordinates& at) { return start + step * at[0]; });
  const Expr last = start + step * (count - 1);
  if (step.bounds().lo > 0) output.range = {start, last, true};
  if (step.bounds().hi < 0) output.range = {last, start, true};
}

void likeInput(RuleContext& node) { node.setOutput(0, node.typeAttribute("dtype", node.type(0)), node.shape(0)); }

void randomOfShape(RuleContext& node) {
  const std::vector<int64_t>& shape = node.attribute("shape").integers;
  node.setOutput(0, node.typeAttribute("dtype", DataType::Float32), Dims(shape.begin(), shape.end()));
}

void multinomial(RuleContext& node) {
  const Dims& shape = node.shape(0, 2);
  const Dims samples = {shape[0], node.intAttribute("sample_size", 1)};
  node.setOutput(0, node.typeAttribute("dtype", DataType::Int32), samples).range = {0, shape[1] - 1};
}

constexpr OperatorRule kGeneratorRules[] = {
    {"Bernoulli", likeInput},
    {"ConstantOfShape", constantOfShape},
    {"EyeLike", likeInput},
    {"Multinomial", multinomial},
    {"RandomNormal", randomOfShape},
    {"RandomNormalLike", likeInput},
    {"RandomUniform", randomOfShape},
    {"RandomUniformLike", likeInput},
    {"Range", range},
    {"Shape", shapeOfInput},
    {"Size", sizeOfInput},
    {"Range", range, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> generatorRules() { return kGeneratorRules; }

}  // namespace memplan
