// Casts that the runtime adds where the CPU has no 16-bit kernel, and chains of Casts that it shortens.
#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

/// A node with a 16-bit kernel still computes in float32 if all its neighbours do.
bool isAmongWidened(const WorkGraph& graph, const WorkNode& node) {
  const auto isWidened = [&](const WorkNode* other) { return lacksCpuKernel(graph, *other); };
  const WorkValue& input = graph.in(node, 0);
  if (input.type != DataType::Float16 || graph.out(node).type != DataType::Float16 || node.hasSubgraphs() ||
      input.producer == nullptr || feedsGraphOutput(graph, node))
    return false;
  return llvm::all_of(graph.out(node).readers, isWidened) && llvm::all_of(node.inputs, [&](TensorId id) {
           return !isHalf(graph[id].type) || graph[id].producer == nullptr || isWidened(graph[id].producer);
         });
}

bool isUnsigned(DataType type) { return isInteger(type) && integerRange(type)->lo == 0; }

bool losesValues(DataType from, DataType to) {
  const auto isPlain = [](DataType type) { return isFloat(type) || (isInteger(type) && bitsOf(type) >= 8); };
  if (!isPlain(from) || !isPlain(to)) return true;
  if (from == DataType::Bool || to == DataType::Bool) return from != DataType::Bool;
  if ((isUnsigned(to) && !isUnsigned(from)) || (isFloat(from) && !isFloat(to))) return true;
  const bool sameKind = isFloat(from) == isFloat(to) && isUnsigned(from) == isUnsigned(to);
  return sameKind ? from != to && bitsOf(to) <= bitsOf(from) : bitsOf(to) <= bitsOf(from);
}

bool shortenCastChain(WorkGraph& graph, WorkNode& first) {
  const DataType from = graph.in(first, 0).type;
  const DataType middle = graph.out(first).type;
  const bool isLossy = losesValues(from, middle);
  const auto readers = graph.out(first).readers;
  bool isRedundant = !readers.empty();
  llvm::SmallVector<WorkNode*, 2> returning;
  for (WorkNode* reader : readers) {
    const DataType to = graph.out(*reader).type;
    const bool isCast = reader->is("Cast");
    if (isCast && isLossy && losesValues(to, middle)) return false;
    if (isCast && to == from && !feedsGraphOutput(graph, *reader)) {
      returning.push_back(reader);
    } else if (!isCast || reader->onCpu != first.onCpu || (isLossy && to == DataType::Bool)) {
      isRedundant = false;
    }
  }
  for (WorkNode* reader : returning) {
    graph.remove(*reader);
    graph.redirectReaders(reader->output(0), first.input(0));
  }
  return (isRedundant && bypass(graph, first)) || !returning.empty();
}

}  // namespace

// Beside a device these Casts stay on the host, where nothing is counted.
bool widenHalvesOnCpu(WorkGraph& graph) {
  if (graph.options().cuda) return false;
  std::vector<WorkNode*> widened;
  llvm::copy_if(graph.order(), std::back_inserter(widened),
                [&](const WorkNode* node) { return lacksCpuKernel(graph, *node) || isAmongWidened(graph, *node); });
  std::vector<TensorId> wideOf(graph.valueCount(), kNoTensor);
  std::vector<WorkNode*> narrowings;
  for (WorkNode* node : widened) {
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      const TensorId id = node->inputs[slot];
      const WorkValue& input = graph[id];
      if (!isHalf(input.type)) continue;
      if (wideOf[id] == kNoTensor) {
        wideOf[id] = input.isConstant() ? graph.addConstant(input.name, DataType::Float32, input.shape)
                                        : addElementwise(graph, "Cast", *node, {id}, DataType::Float32);
      }
      graph.setInput(*node, slot, wideOf[id]);
    }
    for (size_t slot = 0; slot < node->outputs.size(); ++slot) {
      const TensorId id = node->outputs[slot];
      if (!isHalf(graph[id].type)) continue;
      wideOf[id] = graph.addValue(graph[id].name, DataType::Float32, graph[id].shape, graph[id].weak);
      graph.setOutput(*node, slot, wideOf[id]);
      narrowings.push_back(&graph.addNode("Cast", *node, {wideOf[id]}, {id}));
    }
  }
  for (WorkNode* cast : narrowings) removeIfIdle(graph, *cast);
  return !widened.empty();
}

bool shortenCastChains(WorkGraph& graph) {
  bool changed = false;
  for (WorkNode& node : graph.nodes()) changed |= !node.removed && node.is("Cast") && shortenCastChain(graph, node);
  return changed;
}

}  // namespace memplan::ort
