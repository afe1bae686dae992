#include "cost_models/ort/graph/passes/transpose_moves.h"

#include <numeric>

#include "cost_models/ort/graph/passes/matching.h"

namespace memplan::ort {
namespace {

template <typename List>
List reordered(const List& list, const Ints& order) {
  List result;
  for (const int64_t index : order) result.push_back(list[index]);
  return result;
}

Ints firstAxes(size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Ints statedPermutation(const WorkNode* node) {
  const Attribute* stated = node != nullptr && node->is("Transpose") ? node->attribute("perm") : nullptr;
  if (stated == nullptr) return {};
  const Ints perm(stated->integers.begin(), stated->integers.end());
  return std::is_permutation(perm.begin(), perm.end(), firstAxes(perm.size()).begin()) ? perm : Ints();
}

Ints inverseOf(const Ints& perm) {
  Ints inverse(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) inverse[perm[i]] = static_cast<int64_t>(i);
  return inverse;
}

Ints channelsToLast(size_t rank) {
  Ints perm = firstAxes(rank);
  if (rank > 2) std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return perm;
}

Ints composed(const Ints& first, const Ints& second) { return reordered(first, second); }

Ints withoutAxes(const Ints& perm, const Ints& axes) {
  Ints result;
  for (const int64_t axis : perm) {
    if (!llvm::is_contained(axes, axis))
      result.push_back(axis - llvm::count_if(axes, [&](int64_t gone) { return gone < axis; }));
  }
  return result;
}

Ints withNewAxes(const Ints& perm, const Ints& axes) {
  Ints result = firstAxes(perm.size() + axes.size());
  Ints oldAxes = result;
  llvm::erase_if(oldAxes, [&](int64_t axis) { return llvm::is_contained(axes, axis); });
  for (size_t i = 0; i < perm.size(); ++i) result[oldAxes[i]] = oldAxes[perm[i]];
  return result;
}

bool isQuantizedWeight(const WorkGraph& graph, const WorkValue& value) {
  return hasOnlyEdges(graph, value.producer, 1) && value.producer->is("DequantizeLinear") &&
         graph.in(*value.producer, 0).isConstant() && !graph.in(*value.producer, 0).fromOuterScope;
}

void TransposeMoves::followInput(const WorkNode& dequantize) {
  WorkValue& output = graph_[dequantize.output(0)];
  output.shape = graph_.in(dequantize, 0).shape;
  output.weak = graph_.in(dequantize, 0).weak;
}

TensorId TransposeMoves::addPermuted(TensorId model, const Ints& perm) {
  const WorkValue& value = graph_[model];
  if (value.rank() != perm.size()) return graph_.addValue(value.name, value.type, value.shape);
  return graph_.addValue(value.name, value.type, reordered(value.shape, perm),
                         value.weak ? WeakShape(reordered(*value.weak, perm)) : std::nullopt);
}

WorkNode& TransposeMoves::addTranspose(const WorkNode& like, TensorId input, TensorId output, const Ints& perm) {
  WorkNode& node = graph_.addNode("Transpose", like, {input}, {output});
  node.setAttribute({.name = "perm", .integers = {perm.begin(), perm.end()}});
  return node;
}

void TransposeMoves::transposeInput(WorkNode& node, size_t slot, const Ints& perm) {
  const TensorId id = node.input(slot);
  const WorkValue& input = graph_[id];
  if (input.isConstant() && !input.fromOuterScope) {
    if (hasOneElement(input.weak)) return;
    const auto [entry, isNew] = rewrittenConstants_.try_emplace({id, perm.size(), perm});
    if (isNew) graph_[entry->second = addPermuted(id, perm)].role = WorkValue::Role::Constant;
    return graph_.setInput(node, slot, entry->second);
  }
  if (isQuantizedWeight(graph_, input)) {
    transposeInput(*input.producer, 0, perm);
    return followInput(*input.producer);
  }
  if (const Ints earlier = statedPermutation(input.producer); earlier.size() == perm.size()) {
    WorkNode& transpose = *input.producer;
    TensorId result = transpose.input(0);
    if (earlier != inverseOf(perm))
      result = addTranspose(transpose, result, addPermuted(id, perm), composed(earlier, perm)).output(0);
    graph_.setInput(node, slot, result);
    return removeIfIdle(graph_, transpose);
  }
  const auto same =
      llvm::find_if(input.readers, [&](const WorkNode* other) { return statedPermutation(other) == perm; });
  const WorkNode& transpose =
      same != input.readers.end() ? **same : addTranspose(node, id, addPermuted(id, perm), perm);
  graph_.setInput(node, slot, transpose.output(0));
}

void TransposeMoves::transposeOutputs(WorkNode& node, const Ints& perm) {
  if (llvm::is_sorted(perm)) return;
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    const TensorId result = node.outputs[slot];
    if (result == kNoTensor) continue;
    graph_.setOutput(node, slot, addPermuted(result, inverseOf(perm)));
    addTranspose(node, node.outputs[slot], result, perm);
  }
}

void TransposeMoves::raiseRank(WorkNode& node, size_t slot, size_t rank) {
  const TensorId id = node.input(slot);
  const WorkValue& input = graph_[id];
  if (input.rank() >= rank) return;
  const Ints axes = firstAxes(rank - input.rank());
  Dims shape(axes.size(), 1);
  shape.append(input.shape);
  if (input.isConstant() && !input.fromOuterScope) {
    const auto [entry, isNew] = rewrittenConstants_.try_emplace({id, rank, Ints()});
    if (isNew) graph_[entry->second = graph_.addConstant(input.name, input.type, shape)].elements = input.elements;
    return graph_.setInput(node, slot, entry->second);
  }
  if (isQuantizedWeight(graph_, input)) {
    raiseRank(*input.producer, 0, rank);
    return followInput(*input.producer);
  }
  if (WorkNode* squeeze = producerOf(graph_, &node, slot, "Squeeze");
      squeeze != nullptr && listOf(graph_, *squeeze, "axes", 1) == axes) {
    graph_.setInput(node, slot, squeeze->input(0));
    return removeIfIdle(graph_, *squeeze);
  }
  WeakDims weak(axes.size(), WeakDim::number(1));
  weak.append(*input.weak);
  const Ints earlier = statedPermutation(input.producer);
  WorkNode& unsqueeze = graph_.addNode("Unsqueeze", node, {id}, {graph_.addValue(input.name, input.type, shape, weak)});
  setList(graph_, unsqueeze, "axes", 1, 13, axes);
  graph_.setInput(node, slot, unsqueeze.output(0));
  if (earlier.empty()) return;
  transposeInput(unsqueeze, 0, inverseOf(earlier));
  transposeOutputs(unsqueeze, withNewAxes(earlier, axes));
}

void TransposeMoves::reorderList(WorkNode& node, size_t slot, const Ints& order) {
  const WorkValue& list = graph_.in(node, slot);
  if (const auto items = constantInts(list); items && items->size() == order.size())
    return graph_.setInput(node, slot, graph_.addInts(reordered(*items, order)));
  graph_.setInput(node, slot,
                  addElementwise(graph_, "Gather", node, {node.input(slot), graph_.addInts(order)}, list.type));
}

void TransposeMoves::cancel(WorkNode& node, TensorId original) {
  const TensorId result = node.output(0);
  WorkNode* producer = graph_[original].producer;
  graph_.remove(node);
  if (!graph_[result].isOutput) {
    graph_.redirectReaders(result, original);
  } else if (producer != nullptr && !graph_[original].isOutput) {
    graph_.redirectReaders(original, result);
    graph_.setOutput(*producer, producer->slotOfOutput(original), result);
  } else {
    graph_.addNode("Identity", node, {original}, {result});
  }
}

void TransposeMoves::merge(WorkNode& transpose, WorkNode& node, const Ints& perm) {
  const Ints both = composed(statedPermutation(&transpose), perm);
  if (llvm::is_sorted(both)) {
    cancel(node, transpose.input(0));
  } else if (node.is("Reshape")) {
    graph_.remove(node);
    addTranspose(node, transpose.input(0), node.output(0), both);
  } else {
    graph_.setInput(node, 0, transpose.input(0));
    node.setAttribute({.name = "perm", .integers = {both.begin(), both.end()}});
  }
  removeIfIdle(graph_, transpose);
}

}  // namespace memplan::ort
