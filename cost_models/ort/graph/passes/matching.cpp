#include "cost_models/ort/graph/passes/matching.h"

#include <cmath>

namespace memplan::ort {

size_t edgeCount(const WorkGraph& graph, const WorkNode& node) {
  size_t count = 0;
  for (const TensorId output : node.outputs) count += graph[output].readers.size();
  return count;
}

bool feedsGraphOutput(const WorkGraph& graph, const WorkNode& node) {
  return llvm::any_of(node.outputs, [&](TensorId output) { return graph[output].isOutput; });
}

bool hasOnlyEdges(const WorkGraph& graph, const WorkNode* node, size_t edges) {
  return node != nullptr && edgeCount(graph, *node) == edges && !feedsGraphOutput(graph, *node);
}

WorkNode* soleReader(const WorkGraph& graph, const WorkNode* node, OpNames ops) {
  if (!hasOnlyEdges(graph, node, 1) || graph.out(*node).readers.empty()) return nullptr;
  WorkNode* reader = graph.out(*node).readers.front();
  return reader->isAny(ops) && reader->onCpu == node->onCpu ? reader : nullptr;
}

WorkNode* soleReaderWith(const WorkGraph& graph, const WorkNode* node, std::string_view op, double operand) {
  WorkNode* reader = soleReader(graph, node, {op});
  return inputBeside(graph, reader, operand) != kNoTensor ? reader : nullptr;
}

WorkNode* producerOf(const WorkGraph& graph, const WorkNode* node, size_t slot, std::string_view op) {
  WorkNode* producer = node != nullptr ? graph.in(*node, slot).producer : nullptr;
  return producer != nullptr && producer->is(op) ? producer : nullptr;
}

WorkNode* firstProducer(const WorkGraph& graph, const WorkNode& node, std::string_view op) {
  WorkNode* first = nullptr;
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    WorkNode* producer = producerOf(graph, &node, slot, op);
    if (producer != nullptr && (first == nullptr || producer->position < first->position)) first = producer;
  }
  return first;
}

TensorId otherInput(const WorkNode& node, TensorId known) {
  if (node.input(0) == known) return node.input(1);
  return node.input(1) == known ? node.input(0) : kNoTensor;
}

TensorId inputBeside(const WorkGraph& graph, const WorkNode* node, double operand) {
  if (node == nullptr) return kNoTensor;
  if (isScalarNear(graph.in(*node, 0), operand)) return node->input(1);
  return isScalarNear(graph.in(*node, 1), operand) ? node->input(0) : kNoTensor;
}

bool isConstantScalar(const WorkValue& value) {
  return value.isConstant() && value.rank() <= 1 && hasOneElement(value.weak);
}

bool isScalarNear(const WorkValue& value, double expected) {
  if (!isConstantScalar(value) || !isFloat(value.type) || value.type == DataType::BFloat16) return false;
  const double tolerance = value.type == DataType::Float16 ? 5e-4 : 1e-5;
  const auto scalar = value.constantScalar();
  return scalar && std::abs(*scalar - expected) <= tolerance * std::abs(expected);
}

std::optional<Ints> constantInts(const WorkValue& value) {
  return value.isConstant() ? value.knownInts() : std::nullopt;
}

bool matchFromBack(const WeakShape& a, const WeakShape& b, size_t fromBack) {
  return a && b && fromBack < std::min(a->size(), b->size()) &&
         (*a)[a->size() - 1 - fromBack].matches((*b)[b->size() - 1 - fromBack]);
}

bool isFloat(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::BFloat16 ||
         type == DataType::Float64;
}

std::optional<TensorId> bypassInput(const WorkGraph& graph, const WorkNode& node) {
  if (feedsGraphOutput(graph, node) || edgeCount(graph, node) != graph.out(node).readers.size()) return std::nullopt;
  if (node.inputs.size() == 1) return node.inputs.front();
  const auto isComputed = [&](TensorId input) { return graph[input].producer != nullptr; };
  if (llvm::count_if(node.inputs, isComputed) != 1) return std::nullopt;
  return *llvm::find_if(node.inputs, isComputed);
}

bool bypass(WorkGraph& graph, WorkNode& node) {
  const auto input = bypassInput(graph, node);
  if (!input) return false;
  graph.remove(node);
  graph.redirectReaders(node.output(0), *input);
  return true;
}

void absorb(WorkGraph& graph, WorkNode& node, WorkNode& next) {
  graph.remove(next);
  graph.setOutput(node, 0, next.output(0));
}

WorkNode& fuse(WorkGraph& graph, llvm::ArrayRef<WorkNode*> nodes, std::string_view op, llvm::ArrayRef<TensorId> inputs,
               std::string_view domain) {
  for (WorkNode* node : nodes) {
    if (node != nullptr) graph.remove(*node);
  }
  const WorkNode& last = **llvm::find_if(llvm::reverse(nodes), [](const WorkNode* node) { return node != nullptr; });
  WorkNode& fused = graph.addNode(op, last, inputs, last.outputs, domain);
  fused.attributes = last.attributes;
  return fused;
}

void removeIfIdle(WorkGraph& graph, WorkNode& node) {
  if (hasOnlyEdges(graph, &node, 0)) graph.remove(node);
}

TensorId addElementwise(WorkGraph& graph, std::string_view op, const WorkNode& like, llvm::ArrayRef<TensorId> inputs,
                        DataType type) {
  const WorkValue& input = graph[inputs.front()];
  const TensorId output = graph.addValue(input.name, type, input.shape, input.weak);
  graph.addNode(op, like, inputs, {output});
  return output;
}

void setList(WorkGraph& graph, WorkNode& node, std::string_view attribute, size_t slot, int inputSinceOpset,
             llvm::ArrayRef<int64_t> list) {
  if (node.opset >= inputSinceOpset)
    graph.setInput(node, slot, graph.addInts(list));
  else
    node.setAttribute({.name = std::string(attribute), .integers = list.vec()});
}

}  // namespace memplan::ort
