// The runtime gives each node of a quantised model its own DequantizeLinear and QuantizeLinear.
#include <deque>
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

/// One input of a node; without a node, an output of the graph.
struct Use {
  WorkNode* node = nullptr;
  size_t slot = 0;
};

/// By node index. Subgraphs that read the tensor are left out.
llvm::SmallVector<Use, 4> usesOf(const WorkGraph& graph, TensorId id) {
  auto readers = graph[id].readers;
  llvm::sort(readers, [](const WorkNode* a, const WorkNode* b) { return a->position < b->position; });
  readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
  llvm::SmallVector<Use, 4> uses;
  for (WorkNode* reader : readers) {
    for (size_t slot = 0; slot < reader->inputs.size(); ++slot) {
      if (reader->inputs[slot] == id) uses.push_back({reader, slot});
    }
  }
  if (graph[id].isOutput) uses.emplace_back();
  return uses;
}

bool onlyMovesData(const WorkNode* node) {
  return node != nullptr && (node->isAny({"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice"}) ||
                             (node->is("MaxPool") && node->opset >= 12));
}

bool hasOneScale(const WorkGraph& graph, const WorkNode& node) {
  return isConstantScalar(graph.in(node, 1)) && (node.input(2) == kNoTensor || isConstantScalar(graph.in(node, 2)));
}

/// Sends the tensor through integers, with the scale of `model`, on its way to each of `uses`.
void insertRoundTrip(WorkGraph& graph, TensorId id, llvm::ArrayRef<Use> uses, const WorkNode& model,
                     DataType integers) {
  auto inputs = model.inputs;
  inputs.front() = id;
  if (WorkNode* producer = graph[id].producer) {
    inputs.front() = graph.addValue(graph[id].name, graph[id].type, graph[id].shape);
    graph.setOutput(*producer, producer->slotOfOutput(id), inputs.front());
  }
  inputs.front() = addElementwise(graph, "QuantizeLinear", model, inputs, integers);
  for (const Use use : uses) {
    if (use.node != nullptr)
      graph.setInput(*use.node, use.slot, addElementwise(graph, "DequantizeLinear", model, inputs, graph[id].type));
    else
      graph.addNode("DequantizeLinear", model, inputs, {id});
  }
}

bool propagateBackward(WorkGraph& graph, const WorkNode& quantize) {
  const auto isPrivate = [&](const WorkValue& value) {
    return value.producer == nullptr || (value.readers.size() == 1 && !value.isOutput);
  };
  bool changed = false;
  WorkNode* mover = isPrivate(graph.in(quantize, 0)) ? graph.in(quantize, 0).producer : nullptr;
  while (onlyMovesData(mover) && isPrivate(graph.in(*mover, 0))) {
    WorkNode* before = graph.in(*mover, 0).producer;
    if (before != nullptr && before->is("DequantizeLinear")) break;
    insertRoundTrip(graph, mover->input(0), {Use{mover, 0}}, quantize, graph.out(quantize).type);
    changed = true;
    mover = before;
  }
  return changed;
}

bool propagateForward(WorkGraph& graph, const WorkNode& dequantize) {
  if (!hasOnlyEdges(graph, &dequantize, 1) || graph.in(dequantize, 0).isConstant()) return false;
  bool changed = false;
  for (std::deque pending{graph.out(dequantize).readers.front()}; !pending.empty(); pending.pop_front()) {
    if (!onlyMovesData(pending.front())) continue;
    const TensorId id = pending.front()->output(0);
    const auto uses = usesOf(graph, id);
    const auto quantizes = [](Use use) { return use.node != nullptr && use.node->is("QuantizeLinear"); };
    const bool isCaptured = uses.size() != graph[id].readers.size() + (graph[id].isOutput ? 1 : 0);
    if (uses.empty() || isCaptured || llvm::any_of(uses, quantizes)) continue;
    insertRoundTrip(graph, id, uses, dequantize, graph.in(dequantize, 0).type);
    changed = true;
    for (const Use use : uses) pending.push_back(use.node);
  }
  return changed;
}

bool haveSameScale(const WorkGraph& graph, const WorkNode& a, const WorkNode& b) {
  return llvm::all_of(std::array<size_t, 2>{1, 2}, [&](size_t slot) {
    const WorkValue& own = graph.in(a, slot);
    const WorkValue& other = graph.in(b, slot);
    return &own == &other || (own.isConstant() && other.isConstant() && own.type == other.type && own.elements &&
                              own.elements == other.elements);
  });
}

bool dropEmptyUnit(WorkGraph& graph, WorkNode& dequantize) {
  WorkNode* quantize = soleReader(graph, &dequantize, {"QuantizeLinear"});
  if (!hasOnlyEdges(graph, quantize, 1) || graph.out(*quantize).type != graph.in(dequantize, 0).type ||
      !haveSameScale(graph, dequantize, *quantize))
    return false;
  graph.remove(dequantize);
  graph.remove(*quantize);
  graph.redirectReaders(quantize->output(0), dequantize.input(0));
  return true;
}

bool encloseTranspose(WorkGraph& graph, WorkNode& transpose) {
  const WorkValue& input = graph.in(transpose, 0);
  const WorkNode* dequantize = producerOf(graph, &transpose, 0, "DequantizeLinear");
  const WorkNode* quantize = soleReader(graph, &transpose, {"QuantizeLinear"});
  if ((dequantize == nullptr) == (quantize == nullptr) || input.producer == nullptr || input.readers.size() != 1 ||
      input.isOutput)
    return false;
  const auto uses = usesOf(graph, transpose.output(0));
  if (uses.size() != 1 || graph.out(transpose).readers.size() > 1) return false;
  if (quantize != nullptr)
    insertRoundTrip(graph, transpose.input(0), {Use{&transpose, 0}}, *quantize, graph.out(*quantize).type);
  else
    insertRoundTrip(graph, transpose.output(0), uses, *dequantize, graph.in(*dequantize, 0).type);
  return true;
}

}  // namespace

bool repairQuantizedUnits(WorkGraph& graph) {
  bool changed = false;
  for (WorkNode* node : std::vector(graph.order())) {
    if (node->is("DequantizeLinear")) changed |= dropEmptyUnit(graph, *node);
    if (node->is("Transpose")) changed |= encloseTranspose(graph, *node);
  }
  return changed;
}

bool dropSecondRoundTrip(WorkGraph& graph, WorkNode& node) {
  WorkNode* dequantize = node.is("QuantizeLinear") ? soleReader(graph, &node, {"DequantizeLinear"}) : nullptr;
  WorkNode* again = soleReader(graph, dequantize, {"QuantizeLinear"});
  if (again == nullptr || feedsGraphOutput(graph, *again) || graph.out(*again).type != graph.out(node).type ||
      !hasOneScale(graph, node) || !hasOneScale(graph, *again) || !haveSameScale(graph, node, *dequantize))
    return false;
  const auto undoesIt = [&](const WorkNode* reader) {
    return reader->is("DequantizeLinear") && haveSameScale(graph, *again, *reader);
  };
  if (!llvm::all_of(graph.out(*again).readers, undoesIt)) return false;
  graph.remove(*dequantize);
  graph.remove(*again);
  graph.redirectReaders(again->output(0), node.output(0));
  return true;
}

bool propagateQuantization(WorkGraph& graph) {
  const std::vector<WorkNode*> order = graph.order();
  bool changed = false;
  for (const WorkNode* node : order)
    changed |= node->is("QuantizeLinear") && hasOneScale(graph, *node) && propagateBackward(graph, *node);
  for (const WorkNode* node : order)
    changed |= node->is("DequantizeLinear") && hasOneScale(graph, *node) && propagateForward(graph, *node);
  return changed;
}

bool duplicateDequantize(WorkGraph& graph, WorkNode& node) {
  if (!node.is("DequantizeLinear")) return false;
  const WorkValue& output = graph.out(node);
  auto uses = usesOf(graph, node.output(0));
  if (output.isOutput)
    uses.pop_back();
  else if (!uses.empty() && uses.size() == output.readers.size())
    uses.erase(uses.begin());
  for (const Use use : uses)
    graph.setInput(*use.node, use.slot, addElementwise(graph, "DequantizeLinear", node, node.inputs, output.type));
  return !uses.empty();
}

}  // namespace memplan::ort
