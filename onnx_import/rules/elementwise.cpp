#include "core/error.h"
#include "core/float_expr.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/rules/scalar_math.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

Value mapElements(const Value& input, DataType type, llvm::function_ref<std::optional<Expr>(Expr)> map) {
  Value output{.type = type, .shape = input.shape};
  if (input.elements) {
    output.elements = elementsOf(input.shape, [&](const Coordinates& at) { return map(broadcastElement(input, at)); });
  }
  return output;
}

void unary(RuleContext& node) {
  const DataType type = node.type(0);
  node.setOutput(0, mapElements(node.input(0), type, [&](Expr a) { return applyUnary(node.op(), type, a); }));
}

void predicate(RuleContext& node) { node.setOutput(0, DataType::Bool, node.shape(0)); }

Value castValue(const Value& input, DataType to) {
  Value output = mapElements(input, to, [&](Expr element) { return castElement(element, input.type, to); });
  if (!output.elements && isInteger(to) && (bitsOf(to) >= 32 || input.type == DataType::Bool)) {
    output.range = rangeOf(input);
  }
  return output;
}

void cast(RuleContext& node) {
  node.setOutput(0, castValue(node.input(0), dataTypeFromOnnx(node.attribute("to").integer)));
}

void castLike(RuleContext& node) { node.setOutput(0, castValue(node.input(0), node.type(1))); }

Value combine(RuleContext& node, BinaryOp op, const Value& a, const Value& b) {
  Value output{.type = isComparison(op) ? DataType::Bool : a.type, .shape = node.broadcast(a.shape, b.shape)};
  if (op == BinaryOp::Untracked || a.type != b.type) return output;
  if (a.elements && b.elements) {
    output.elements = elementsOf(output.shape, [&](const Coordinates& at) {
      return applyBinary(op, a.type, broadcastElement(a, at), broadcastElement(b, at));
    });
  }
  if (output.elements || bitsOf(output.type) < 32) return output;
  try {
    if (const auto first = rangeOf(a), second = rangeOf(b); first && second) {
      output.range = applyBinary(op, *first, *second);
    }
  } catch (const Overflow&) {
    output.range.reset();
  }
  return output;
}

template <BinaryOp kOp>
void binary(RuleContext& node) {
  if (node.inputCount() > 2) node.malformed("it has more than two inputs");
  node.setOutput(0, combine(node, kOp, node.input(0), node.input(1)));
}

template <BinaryOp kOp>
void variadic(RuleContext& node) {
  Value result = node.input(0);
  for (size_t i = 1; i < node.inputCount(); ++i) result = combine(node, kOp, result, node.input(i));
  node.setOutput(0, std::move(result));
}

void mean(RuleContext& node) {
  Dims shape = node.shape(0);
  for (size_t i = 1; i < node.inputCount(); ++i) shape = node.broadcast(shape, node.shape(i));
  node.setOutput(0, node.type(0), shape);
}

void mod(RuleContext& node) {
  const BinaryOp op = node.flag("fmod") ? BinaryOp::TruncMod : BinaryOp::FloorMod;
  node.setOutput(0, combine(node, op, node.input(0), node.input(1)));
}

/// The exponent may have another type than the base, and is not rounded to it.
void power(RuleContext& node) {
  const DataType type = node.type(0);
  const DataType common = isInteger(type) && !isInteger(node.type(1)) ? DataType::Float64 : type;
  const Value result = combine(node, BinaryOp::Pow, castValue(node.input(0), common), castValue(node.input(1), common));
  node.setOutput(0, castValue(result, type));
}

void where(RuleContext& node) {
  const Value& condition = node.input(0);
  const Value& a = node.input(1);
  const Value& b = node.input(2);
  Value& output = node.setOutput(0, a.type, node.broadcast(condition.shape, node.broadcast(a.shape, b.shape)));
  if (condition.elements && a.type == b.type) {
    output.elements = elementsOf(output.shape, [&](const Coordinates& at) -> std::optional<Expr> {
      const Expr chosen = broadcastElement(condition, at);
      if (chosen.isConstant()) {
        const Value& source = chosen == 0 ? b : a;
        return source.elements ? std::optional(broadcastElement(source, at)) : std::nullopt;
      }
      if (!a.elements || !b.elements || !isInteger(a.type)) return std::nullopt;
      return select(chosen, broadcastElement(a, at), broadcastElement(b, at));
    });
  }
  if (output.elements) return;
  if (const auto first = rangeOf(a), second = rangeOf(b); first && second) {
    output.range = {minimum(first->lo, second->lo), maximum(first->hi, second->hi)};
  }
}

void clip(RuleContext& node) {
  Value result = node.input(0);
  std::optional<ElementRange> ends[2];
  for (const size_t index : {1, 2}) {
    const Attribute* attribute = node.findAttribute(index == 1 ? "min" : "max");
    if (!node.hasInput(index) && attribute == nullptr) continue;
    Value end{.type = result.type};
    if (node.hasInput(index)) {
      if (node.input(index).elementCount() == 1) end = reshaped(node.input(index), {});
    } else if (precisionOf(result.type)) {
      end.elements = Dims{floatConstant(attribute->real)};
    }
    ends[index - 1] = rangeOf(end);
    result = combine(node, index == 1 ? BinaryOp::Max : BinaryOp::Min, result, end);
  }
  if (!result.range && ends[0] && ends[1]) result.range = {minimum(ends[0]->lo, ends[1]->lo), ends[1]->hi};
  node.setOutput(0, std::move(result));
}

void identity(RuleContext& node) { node.setOutput(0, node.anyInput(0)); }

void dropout(RuleContext& node) {
  sameAsInput(node);
  node.setOutput(1, node.opset() < 10 ? node.type(0) : DataType::Bool, node.shape(0));
}

/// Position ids are often the running count of a mask.
void boundPartialSums(const RuleContext& node, Value& output) {
  const auto range = rangeOf(node.input(0));
  const auto& axis = node.input(1).elements;
  if (!range || !axis || axis->size() != 1 || !axis->front().isConstant()) return;
  const Expr length = output.shape[node.axis(axis->front().value(), output.rank())];
  try {
    output.range = {minimum(range->lo, 0) * length, maximum(range->hi, 0) * length};
  } catch (const Overflow&) {
    output.range.reset();
  }
}

void cumulativeSum(RuleContext& node) {
  const Value& input = node.input(0);
  Value& output = node.setOutput(0, input.type, input.shape);
  if (!input.elements || input.rank() != 1 || !isInteger(input.type)) return boundPartialSums(node, output);
  const llvm::ArrayRef<Expr> elements = *input.elements;
  const size_t skipped = node.flag("exclusive") ? 1 : 0;
  output.elements = elementsOf(input.shape, [&](const Coordinates& at) {
    return sum(node.flag("reverse") ? elements.drop_front(at[0] + skipped) : elements.take_front(at[0] + 1 - skipped));
  });
}

/// Each state tensor comes back updated; the first two inputs are the rate and the step.
void optimizerStep(RuleContext& node) {
  const size_t groups = node.op() == "Adam" ? 4 : 3;
  const size_t count = (std::max<size_t>(node.inputCount(), 2) - 2) / groups;
  for (size_t i = 0; i < count * (groups - 1); ++i) {
    const size_t source = 2 + (i < count ? i : i + count);
    node.setOutput(i, node.type(source), node.shape(source));
  }
}

constexpr std::string_view kTrainingDomain = "ai.onnx.preview.training";

constexpr OperatorRule kElementwiseRules[] = {
    {"Abs", unary},
    {"Acos", sameAsInput},
    {"Acosh", sameAsInput},
    {"Add", binary<BinaryOp::Add>},
    {"And", binary<BinaryOp::And>},
    {"Asin", sameAsInput},
    {"Asinh", sameAsInput},
    {"Atan", sameAsInput},
    {"Atanh", sameAsInput},
    {"BitShift", binary<BinaryOp::Untracked>},
    {"BitwiseAnd", binary<BinaryOp::Untracked>},
    {"BitwiseNot", sameAsInput},
    {"BitwiseOr", binary<BinaryOp::Untracked>},
    {"BitwiseXor", binary<BinaryOp::Untracked>},
    {"Cast", cast},
    {"CastLike", castLike},
    {"Ceil", unary},
    {"Celu", sameAsInput},
    {"Clip", clip},
    {"Cos", sameAsInput},
    {"Cosh", sameAsInput},
    {"CumProd", sameAsInput},
    {"CumSum", cumulativeSum},
    {"Div", binary<BinaryOp::Div>},
    {"Dropout", dropout},
    {"Elu", sameAsInput},
    {"Equal", binary<BinaryOp::Equal>},
    {"Erf", sameAsInput},
    {"Exp", unary},
    {"Expm1", sameAsInput},
    {"Floor", unary},
    {"Gelu", sameAsInput},
    {"Greater", binary<BinaryOp::Greater>},
    {"GreaterOrEqual", binary<BinaryOp::GreaterOrEqual>},
    {"HardSigmoid", sameAsInput},
    {"HardSwish", sameAsInput},
    {"Hardmax", sameAsInput},
    {"Identity", identity},
    {"IsInf", predicate},
    {"IsNaN", predicate},
    {"LeakyRelu", sameAsInput},
    {"Less", binary<BinaryOp::Less>},
    {"LessOrEqual", binary<BinaryOp::LessOrEqual>},
    {"Log", unary},
    {"Log1p", sameAsInput},
    {"LogCumSumExp", sameAsInput},
    {"LogSoftmax", sameAsInput},
    {"Max", variadic<BinaryOp::Max>},
    {"Mean", mean},
    {"Min", variadic<BinaryOp::Min>},
    {"Mish", sameAsInput},
    {"Mod", mod},
    {"Mul", binary<BinaryOp::Mul>},
    {"Neg", unary},
    {"Not", unary},
    {"Or", binary<BinaryOp::Or>},
    {"PRelu", binary<BinaryOp::Untracked>},
    {"Pow", power},
    {"Reciprocal", unary},
    {"Relu", unary},
    {"Round", unary},
    {"Selu", sameAsInput},
    {"Shrink", sameAsInput},
    {"Sigmoid", sameAsInput},
    {"Sign", unary},
    {"Sin", sameAsInput},
    {"Sinh", sameAsInput},
    {"Softmax", sameAsInput},
    {"Softplus", sameAsInput},
    {"Softsign", sameAsInput},
    {"Sqrt", unary},
    {"Sub", binary<BinaryOp::Sub>},
    {"Sum", variadic<BinaryOp::Add>},
    {"Swish", sameAsInput},
    {"Tan", sameAsInput},
    {"Tanh", sameAsInput},
    {"ThresholdedRelu", sameAsInput},
    {"Trilu", sameAsInput},
    {"Where", where},
    {"Xor", binary<BinaryOp::Xor>},
    {"Trilu", sameAsInput, kMicrosoftDomain},
    {"Adagrad", optimizerStep, kTrainingDomain},
    {"Adam", optimizerStep, kTrainingDomain},
    {"Momentum", optimizerStep, kTrainingDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> elementwiseRules() { return kElementwiseRules; }

}  // namespace memplan
