// Rules that look at one node and its neighbours: they drop what changes nothing, or move it into a constant.
#include "cost_models/op_table.h"
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

bool dropIdentity(WorkGraph& graph, WorkNode& node) {
  if (bypass(graph, node)) return true;
  const WorkValue& input = graph.in(node, 0);
  if (input.producer == nullptr || input.isOutput || input.readers.size() != 1 || edgeCount(graph, node) != 0)
    return false;
  WorkNode& producer = *input.producer;
  graph.remove(node);
  graph.setOutput(producer, producer.slotOfOutput(node.input(0)), node.output(0));
  return true;
}

bool dropWholeSlice(WorkGraph& graph, WorkNode& node) {
  if (!llvm::all_of(llvm::drop_begin(node.inputs),
                    [&](TensorId input) { return input == kNoTensor || graph[input].isConstant(); }))
    return false;
  const auto holdsOnly = [&](std::string_view attribute, size_t slot, int64_t expected) {
    const auto list = listOf(graph, node, attribute, slot);
    return list && llvm::all_of(*list, [&](int64_t item) { return item == expected; });
  };
  return holdsOnly("starts", 1, 0) && holdsOnly("ends", 2, INT64_MAX) && holdsOnly("steps", 4, 1) &&
         bypass(graph, node);
}

bool foldUnsqueeze(WorkGraph& graph, WorkNode& node) {
  if (!graph.in(node, 0).isConstant() || node.attribute("axes") == nullptr || feedsGraphOutput(graph, node))
    return false;
  graph.fold(node);
  return true;
}

bool dropDropout(WorkGraph& graph, WorkNode& node) {
  return (node.inputs.size() == 1 || graph.in(node, 0).producer != nullptr) && bypass(graph, node);
}

bool dropIdleExpand(WorkGraph& graph, WorkNode& node) {
  const WeakShape& shape = graph.in(node, 0).weak;
  const auto target = constantInts(graph.in(node, 1));
  if (!shape || !target || target->empty() || target->size() > shape->size()) return false;
  for (const auto [dim, size] : llvm::zip(llvm::reverse(*shape), llvm::reverse(*target))) {
    if (size > 1 && !dim.is(size)) return false;
  }
  return bypass(graph, node);
}

bool dropIdleCast(WorkGraph& graph, WorkNode& node) {
  const WorkValue& output = graph.out(node);
  const auto isShape = [](const WorkNode* reader) { return reader->is("Shape") && reader->opset >= 13; };
  const bool onlyShapeIsRead = !output.readers.empty() && llvm::all_of(output.readers, isShape);
  return (onlyShapeIsRead || output.type == graph.in(node, 0).type) && bypass(graph, node);
}

bool dropNeutralOperand(WorkGraph& graph, WorkNode& node) {
  const size_t slot = graph.in(node, 1).isConstant() ? 1 : 0;
  const WorkValue& operand = graph.in(node, slot);
  const WorkValue& other = graph.in(node, 1 - slot);
  if (other.isConstant() || (slot == 0 && node.isAny({"Sub", "Div"}))) return false;
  if (!other.weak || operand.rank() > other.rank() || operand.type == DataType::BFloat16) return false;
  return operand.constantScalar() == (node.isAny({"Add", "Sub"}) ? 0 : 1) && bypass(graph, node);
}

/// 1 / a * b becomes b / a.
bool simplifyDiv(WorkGraph& graph, WorkNode& node) {
  if (dropNeutralOperand(graph, node)) return true;
  WorkNode* mul = soleReader(graph, &node, {"Mul"});
  if (mul == nullptr || graph.in(node, 0).constantScalar() != 1) return false;
  graph.setInput(node, 0, otherInput(*mul, node.output(0)));
  absorb(graph, node, *mul);
  return true;
}

bool dropReluBeforeClip(WorkGraph& graph, WorkNode& node) {
  WorkNode* clip = soleReader(graph, &node, {"Clip"});
  if (clip == nullptr || (clip->input(1) != kNoTensor && !graph.in(*clip, 1).isConstant())) return false;
  if (clip->opset >= 11 && graph.in(*clip, 1).constantScalar().value_or(-1) < 0)
    graph.setInput(*clip, 1, graph.addConstant(node.name, graph.out(node).type, {}));
  return bypass(graph, node);
}

bool simplifyGemm(WorkGraph& graph, WorkNode& node) {
  return fuseGemmSum(graph, node) || fuseGemmTranspose(graph, node);
}

bool dropNotBeforeWhere(WorkGraph& graph, WorkNode& node) {
  WorkNode* negation = producerOf(graph, &node, 0, "Not");
  if (negation == nullptr) return false;
  const auto readers = graph.out(*negation).readers;
  const auto isWhere = [](const WorkNode* reader) { return reader->is("Where"); };
  if (!llvm::all_of(readers, isWhere) || !bypass(graph, *negation)) return false;
  for (WorkNode* where : readers) std::swap(where->inputs[1], where->inputs[2]);
  return true;
}

/// Whether a constant has one value for each output channel of a convolution with these weights.
bool isPerChannel(const WorkValue& operand, const WorkValue& weights) {
  if (operand.rank() != weights.rank() && operand.rank() + 1 != weights.rank()) return false;
  const Expr channels = weights.shape.front();
  return operand.shape[operand.rank() + 1 - weights.rank()] == channels && operand.elementCount() == channels;
}

/// The new weights belong to this node alone, even where the old ones were shared.
bool absorbIntoConv(WorkGraph& graph, WorkNode& conv, std::string_view op) {
  WorkNode* next = soleReader(graph, &conv, {op});
  const auto isConstant = [&](TensorId input) { return input == kNoTensor || graph[input].isConstant(); };
  if (next == nullptr || !llvm::all_of(llvm::drop_begin(conv.inputs), isConstant) ||
      !llvm::all_of(llvm::drop_begin(next->inputs), isConstant) || next->output(1) != kNoTensor)
    return false;
  const WorkValue& weights = graph.in(conv, 1);
  const WorkValue& operand = graph.in(*next, 1);
  if (weights.rank() < 3 || operand.type != weights.type || weights.type == DataType::BFloat16) return false;
  if (op != "BatchNormalization" && !isPerChannel(operand, weights) && !(op == "Mul" && operand.rank() == 0))
    return false;
  if (op != "Add") graph.setInput(conv, 1, graph.addConstant(weights.name, weights.type, weights.shape));
  if (op != "Mul" || conv.input(2) != kNoTensor)
    graph.setInput(conv, 2, graph.addConstant(operand.name, weights.type, {weights.shape.front()}));
  absorb(graph, conv, *next);
  return true;
}

bool simplifyConv(WorkGraph& graph, WorkNode& node) {
  bool changed = false;
  for (const std::string_view op : {"Add", "Mul", "BatchNormalization"}) changed |= absorbIntoConv(graph, node, op);
  return changed;
}

bool acceptsPadding(const WorkNode* window) {
  if (window == nullptr || window->outputs.size() > 1 || window->textAttribute("auto_pad", "NOTSET") != "NOTSET")
    return false;
  const Attribute* pads = window->attribute("pads");
  const bool isPadded = pads != nullptr && llvm::any_of(pads->integers, [](int64_t pad) { return pad != 0; });
  return !window->is("AveragePool") || !isPadded || window->integerAttribute("count_include_pad", 0) != 0;
}

bool movePadIntoWindow(WorkGraph& graph, WorkNode& node) {
  WorkNode* window = soleReader(graph, &node, {"Conv", "AveragePool", "MaxPool"});
  const Attribute* fill = node.attribute("value");
  const bool fillsZeros =
      node.inputs.size() > 2 ? graph.in(node, 2).constantScalar() == 0 : fill == nullptr || fill->real == 0;
  if (!acceptsPadding(window) || window->input(0) != node.output(0) || node.inputs.size() > 3 || !fillsZeros ||
      node.textAttribute("mode", "constant") != "constant" || graph.in(node, 1).producer != nullptr)
    return false;
  const Ints pads = listOf(graph, node, "pads", 1).value_or(Ints());
  const size_t rank = pads.size() / 2;
  if (rank < 2 || pads[0] != 0 || pads[1] != 0 || pads[rank] != 0 || pads[rank + 1] != 0 ||
      llvm::any_of(pads, [](int64_t pad) { return pad < 0; }))
    return false;
  graph.remove(node);
  graph.redirectReaders(node.output(0), node.input(0));
  return true;
}

}  // namespace

bool applyLocalRules(WorkGraph& graph, WorkNode& node) {
  static const OpTable<bool (*)(WorkGraph&, WorkNode&)> kRules{
      {"Add Mul Sub", dropNeutralOperand},
      {"Cast", dropIdleCast},
      {"Conv", simplifyConv},
      {"Div", simplifyDiv},
      {"Dropout", dropDropout},
      {"Expand", dropIdleExpand},
      {"Gemm", simplifyGemm},
      {"Identity", dropIdentity},
      {"Pad", movePadIntoWindow},
      {"Relu", dropReluBeforeClip},
      {"Slice", dropWholeSlice},
      {"Unsqueeze", foldUnsqueeze},
      {"Where", dropNotBeforeWhere},
  };
  const auto rule = node.domain.empty() ? kRules.find(node.op) : nullptr;
  return rule != nullptr && rule(graph, node);
}

}  // namespace memplan::ort
