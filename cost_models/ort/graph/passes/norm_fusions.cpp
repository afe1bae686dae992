// Layer norms that exporters spell out become one node, and take in the residual Add before them.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

bool averagesLastAxis(const WorkGraph& graph, const WorkNode& mean) {
  const auto axes = listOf(graph, mean, "axes", 1);
  if (!axes || axes->size() != 1) return false;
  return axes->front() == -1 || (axes->front() > 0 && hasRank(graph.in(mean, 0).weak, axes->front() + 1));
}

/// The input of a Mul or Add that is known to be a vector.
TensorId vectorInput(const WorkGraph& graph, const WorkNode* node) {
  if (node == nullptr) return kNoTensor;
  if (hasRank(graph.in(*node, 1).weak, 1)) return node->input(1);
  return hasRank(graph.in(*node, 0).weak, 1) ? node->input(0) : kNoTensor;
}

/// What both norms end with: scale * (numerator / sqrt(mean(x ** 2) + epsilon)).
struct NormTail {
  llvm::SmallVector<WorkNode*, 12> nodes;  ///< Empty where it does not match. The last is the Mul.
  TensorId numerator = kNoTensor;
  TensorId scale = kNoTensor;
  bool narrows = false;  ///< A Cast comes before the Mul.
};

NormTail normTailFrom(const WorkGraph& graph, WorkNode* pow) {
  WorkNode* mean = soleReader(graph, pow, {"ReduceMean"});
  WorkNode* add = soleReader(graph, mean, {"Add"});
  WorkNode* root = soleReader(graph, add, {"Sqrt"});
  WorkNode* div = soleReader(graph, root, {"Div"});
  WorkNode* cast = soleReader(graph, div, {"Cast"});
  WorkNode* mul = soleReader(graph, cast != nullptr ? cast : div, {"Mul"});
  const TensorId scale = vectorInput(graph, mul);
  if (scale == kNoTensor || !averagesLastAxis(graph, *mean)) return {};
  return {{pow, mean, add, root, div, cast, mul}, div->input(0), scale, cast != nullptr};
}

/// The Cast that gives `id`, if the norm's `edges` slots are all that read it.
WorkNode* leadingCast(const WorkGraph& graph, const WorkNode& first, size_t edges) {
  WorkNode* cast = producerOf(graph, &first, 0, "Cast");
  return hasOnlyEdges(graph, cast, edges) && cast->onCpu == first.onCpu ? cast : nullptr;
}

bool addsBias(const WorkGraph& graph, const WorkNode* add, const WorkNode& norm) {
  return hasOnlyEdges(graph, add, 1) && add->onCpu == norm.onCpu && graph.in(*add, 1).isConstant() &&
         graph.in(*add, 1).rank() == 1 && hasRank(graph.in(*add, 0).weak, 3) &&
         matchFromBack(graph.in(*add, 0).weak, graph.in(*add, 1).weak, 0);
}

}  // namespace

bool fuseLayerNorm(WorkGraph& graph, WorkNode& node) {
  WorkNode* sub = node.is("ReduceMean") ? soleReader(graph, &node, {"Sub"}) : nullptr;
  if (sub == nullptr || otherInput(*sub, node.output(0)) != node.input(0) || !averagesLastAxis(graph, node))
    return false;
  WorkNode* widen = soleReader(graph, sub, {"Cast"});
  const WorkNode* centred = widen != nullptr ? widen : sub;
  if (!hasOnlyEdges(graph, centred, 2) || graph.out(*centred).readers.size() != 2) return false;
  const auto& readers = graph.out(*centred).readers;
  WorkNode* squared = readers[readers[0]->is("Div") ? 1 : 0];
  WorkNode* pow = squared->is("Cast") ? soleReader(graph, squared, {"Pow"}) : squared;
  NormTail tail = normTailFrom(graph, pow != nullptr && pow->is("Pow") ? pow : nullptr);
  if (tail.numerator != centred->output(0)) return false;
  WorkNode* shift = soleReader(graph, tail.nodes.back(), {"Add"});
  const TensorId bias = vectorInput(graph, shift);
  WorkNode* cast = leadingCast(graph, node, 2);
  const TensorId x = (cast != nullptr ? *cast : node).input(0);
  if (graph[bias].weak != graph[tail.scale].weak || (node.onCpu && graph[x].type == DataType::Float16)) return false;
  tail.nodes.append({cast, &node, sub, widen, squared, shift});
  fuse(graph, tail.nodes, "LayerNormalization", {x, tail.scale, bias});
  return true;
}

bool fuseRmsNorm(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Pow") || graph.in(node, 1).constantScalar() != 2) return false;
  NormTail tail = normTailFrom(graph, &node);
  if (tail.numerator != node.input(0)) return false;
  if (node.onCpu && (tail.narrows || graph.in(node, 0).type == DataType::Float16)) return false;
  WorkNode* cast = node.onCpu ? nullptr : leadingCast(graph, node, 2);
  tail.nodes.insert(tail.nodes.begin(), cast);
  fuse(graph, tail.nodes, "SimplifiedLayerNormalization", {(cast != nullptr ? *cast : node).input(0), tail.scale});
  return true;
}

bool fuseSkipLayerNorm(WorkGraph& graph, WorkNode& node) {
  WorkNode* add = node.is("LayerNormalization") ? producerOf(graph, &node, 0, "Add") : nullptr;
  if (!hasOnlyEdges(graph, add, 1) || add->onCpu != node.onCpu || graph.out(*add).type == DataType::Float64 ||
      !hasRank(graph.in(*add, 0).weak, 3) || !surelySame(graph.in(*add, 0).weak, graph.in(*add, 1).weak) ||
      graph.in(node, 1).rank() != 1 || graph.in(node, 2).rank() > 1)
    return false;
  llvm::SmallVector<TensorId, 5> inputs{add->input(0), add->input(1), node.input(1), node.input(2)};
  WorkNode* biasAdd = nullptr;
  for (size_t slot = 0; slot < 2 && biasAdd == nullptr; ++slot) {
    if (!addsBias(graph, producerOf(graph, add, slot, "Add"), node)) continue;
    biasAdd = graph.in(*add, slot).producer;
    inputs[slot] = biasAdd->input(0);
    inputs.push_back(biasAdd->input(1));
  }
  for (TensorId& input : inputs) {
    if (graph.out(node).type == DataType::Float32 && input != kNoTensor && graph[input].type != DataType::Float32)
      input = addElementwise(graph, "Cast", node, {input}, DataType::Float32);
  }
  fuse(graph, {biasAdd, add, &node}, "SkipLayerNormalization", inputs, kContribDomain);
  return true;
}

bool fuseSkipLayerNormBias(WorkGraph& graph, WorkNode& node) {
  if (!node.is("SkipLayerNormalization") || node.inputs.size() != 4) return false;
  for (size_t slot = 0; slot < 2; ++slot) {
    WorkNode* add = producerOf(graph, &node, slot, "Add");
    if (!hasOnlyEdges(graph, add, 1) || add->onCpu != node.onCpu) continue;
    for (size_t side = 0; side < 2; ++side) {
      const WorkValue& bias = graph.in(*add, 1 - side);
      const bool followsMatMul = producerOf(graph, add, side, "MatMul") != nullptr ||
                                 producerOf(graph, producerOf(graph, add, side, "Cast"), 0, "MatMul") != nullptr;
      if (!followsMatMul || !bias.isConstant() || bias.rank() != 1 || bias.weak != graph.in(node, 2).weak) continue;
      auto inputs = node.inputs;
      inputs[slot] = add->input(side);
      inputs.push_back(add->input(1 - side));
      fuse(graph, {add, &node}, "SkipLayerNormalization", inputs, kContribDomain);
      return true;
    }
  }
  return false;
}

}  // namespace memplan::ort
