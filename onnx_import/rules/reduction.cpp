#include "core/error.h"
#include "core/limits.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/rules/scalar_math.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

/// Folds the elements that each place of `kept` (the output's shape with its reduced axes) stands for.
std::optional<Dims> reduceElements(BinaryOp op, const Value& input, const Dims& kept) {
  constexpr size_t kMostFolded = 64;
  if (!input.elements || input.elements->empty() || input.elements->size() > kMostFolded) return std::nullopt;
  std::vector<std::optional<Expr>> folded(product(kept).value());
  const auto visited = elementsOf(input.shape, [&](Coordinates at) {
    const Expr element = broadcastElement(input, at);
    for (size_t i = 0; i < at.size(); ++i) at[i] %= kept[i].value();
    std::optional<Expr>& slot = folded[offsetOf(at, kept)];
    return slot = slot ? applyBinary(op, input.type, *slot, element) : element;
  });
  if (!visited) return std::nullopt;
  return elementsOf(kept, [&](const Coordinates& at) { return folded[offsetOf(at, kept)]; });
}

std::optional<ElementRange> reduceRange(BinaryOp op, const Value& input, Expr count) {
  const auto range = rangeOfPart(input);
  if (!range || op == BinaryOp::Min || op == BinaryOp::Max) return range;
  if (op != BinaryOp::Add || bitsOf(input.type) < 32) return std::nullopt;
  try {
    return ElementRange{range->lo * count, range->hi * count};
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

template <BinaryOp kOp>
void reduce(RuleContext& node) {
  const Value& input = node.input(0);
  const std::vector<int64_t> axes = node.constantsFrom("axes", 1).value_or(std::vector<int64_t>());
  std::vector<bool> reduced(input.rank(), axes.empty() && !node.flag("noop_with_empty_axes"));
  for (const int64_t axis : axes) {
    if (input.rank() > 0) reduced[node.axis(axis, input.rank())] = true;
  }
  Dims kept;
  Dims remaining;
  Dims folded;
  for (size_t i = 0; i < input.rank(); ++i) {
    kept.push_back(reduced[i] ? 1 : input.shape[i]);
    (reduced[i] ? folded : remaining).push_back(input.shape[i]);
  }
  Value& output = node.setOutput(0, input.type, node.flag("keepdims", true) ? kept : remaining);
  if (kOp == BinaryOp::Untracked) return;
  output.elements = reduceElements(kOp, input, kept);
  if (output.elements) return;
  output.range = reduceRange(kOp, input, product(folded));
  const bool picksAnEnd = (kOp == BinaryOp::Min || kOp == BinaryOp::Max) && input.range && input.range->attained;
  if (picksAnEnd && product(kept) == 1 && product(folded).bounds().lo > 0) {
    output.elements = Dims{kOp == BinaryOp::Min ? input.range->lo : input.range->hi};
  }
}

void reduceSumInteger(RuleContext& node) {
  reduce<BinaryOp::Untracked>(node);
  if (node.outputCount() == 0) return;
  node.outputs().front()->type = node.type(0) == DataType::Int8 ? DataType::Int32 : DataType::UInt32;
}

void argExtreme(RuleContext& node) {
  Dims shape = node.shape(0);
  const size_t axis = node.axisAttribute("axis", 0, shape.size());
  const Expr length = shape[axis];
  shape[axis] = 1;
  if (!node.flag("keepdims", true)) shape.erase(shape.begin() + axis);
  node.setOutput(0, DataType::Int64, shape).range = {0, length - 1};
}

void topK(RuleContext& node) {
  Dims shape = node.shape(0, 1, limits::kRank);
  const size_t axis = node.axisAttribute("axis", -1, shape.size());
  const Expr length = shape[axis];
  const Expr kept = node.hasInput(1) ? node.integer(1) : node.attribute("k").integer;
  node.require(lessEqual(kept, length), "its input must have at least k elements");
  shape[axis] = kept.isDataDependent() ? clamp(kept, 0, length) : kept;
  node.setOutput(0, node.type(0), shape).range = rangeOfPart(node.input(0));
  node.setOutput(1, DataType::Int64, shape).range = {0, length - 1};
}

constexpr OperatorRule kReductionRules[] = {
    {"ArgMax", argExtreme},
    {"ArgMin", argExtreme},
    {"ReduceL1", reduce<BinaryOp::Untracked>},
    {"ReduceL2", reduce<BinaryOp::Untracked>},
    {"ReduceLogSum", reduce<BinaryOp::Untracked>},
    {"ReduceLogSumExp", reduce<BinaryOp::Untracked>},
    {"ReduceMax", reduce<BinaryOp::Max>},
    {"ReduceMean", reduce<BinaryOp::Untracked>},
    {"ReduceMin", reduce<BinaryOp::Min>},
    {"ReduceProd", reduce<BinaryOp::Mul>},
    {"ReduceSum", reduce<BinaryOp::Add>},
    {"ReduceSumSquare", reduce<BinaryOp::Untracked>},
    {"TopK", topK},
    {"ReduceSumInteger", reduceSumInteger, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> reductionRules() { return kReductionRules; }

}  // namespace memplan
