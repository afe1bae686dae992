// A Reshape whose target is pieced together at run time gets a constant one, and chains of reshapes become one.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

WorkNode* unsqueezeToVector(const WorkGraph& graph, const WorkNode& concat, size_t slot) {
  WorkNode* unsqueeze = producerOf(graph, &concat, slot, "Unsqueeze");
  return unsqueeze != nullptr && listOf(graph, *unsqueeze, "axes", 1) == Ints{0} ? unsqueeze : nullptr;
}

/// The Shape node that an Unsqueeze takes one element of, by a Gather.
WorkNode* gatheredShape(const WorkGraph& graph, const WorkNode* unsqueeze) {
  WorkNode* shape = producerOf(graph, producerOf(graph, unsqueeze, 0, "Gather"), 0, "Shape");
  const bool isWhole =
      shape != nullptr && shape->integerAttribute("start", 0) == 0 && shape->attribute("end") == nullptr;
  return isWhole ? shape : nullptr;
}

/// Whether the Reshape's data is `source` after a linear layer of square weights.
bool keepsShapeThroughLinear(const WorkGraph& graph, const WorkNode& reshape, const WorkValue& source) {
  const WorkNode* add = producerOf(graph, &reshape, 0, "Add");
  const WorkNode* matMul = producerOf(graph, add, 0, "MatMul");
  if (matMul == nullptr || source.producer == nullptr) return false;
  const WorkNode* before = graph.in(*matMul, 0).producer;
  const WorkValue& bias = graph.in(*add, 1);
  return (before == nullptr || before == source.producer) && bias.isWeight() && bias.rank() == 1 &&
         graph.in(*matMul, 1).weak == WeakDims(2, bias.weak->front());
}

/// Whether the piece is the size of the Reshape's own input at `axis`, which a 0 in the target says too.
bool copiesAxis(const WorkGraph& graph, const WorkNode& reshape, const WorkNode* unsqueeze, size_t axis) {
  const WorkNode* shape = gatheredShape(graph, unsqueeze);
  if (shape == nullptr) return false;
  const WorkValue& index = graph.in(*graph.in(*unsqueeze, 0).producer, 1);
  if (!isConstantScalar(index) || index.constantScalar() != static_cast<double>(axis)) return false;
  if (shape->input(0) == reshape.input(0)) return true;
  const WorkNode* pool = producerOf(graph, &reshape, 0, "GlobalAveragePool");
  if (pool != nullptr && pool->input(0) == shape->input(0) && axis == 0) return true;
  const WeakShape& measured = graph.in(*shape, 0).weak;
  const WeakShape& data = graph.in(reshape, 0).weak;
  if (measured && data && axis < std::min(measured->size(), data->size()) && (*measured)[axis].matches((*data)[axis]))
    return true;
  return keepsShapeThroughLinear(graph, reshape, graph.in(*shape, 0));
}

bool isOneSize(const WorkGraph& graph, const WorkNode& concat, size_t slot) {
  if (hasOneElement(graph.in(concat, slot).weak)) return true;
  const WorkNode* unsqueeze = unsqueezeToVector(graph, concat, slot);
  if (unsqueeze == nullptr) return false;
  const WorkNode* source = graph.in(*unsqueeze, 0).producer;
  if (gatheredShape(graph, unsqueeze) != nullptr) return hasOneElement(graph.in(*source, 1).weak);
  return source != nullptr && source->isAny({"Div", "Mul"}) && hasOneElement(graph.in(*source, 0).weak);
}

bool makeTargetConstant(WorkGraph& graph, WorkNode& reshape) {
  const WorkNode* concat = producerOf(graph, &reshape, 1, "Concat");
  if (!hasOnlyEdges(graph, concat, 1)) return false;
  Ints target;
  for (size_t slot = 0; slot < concat->inputs.size(); ++slot) {
    if (const auto sizes = constantInts(graph.in(*concat, slot)))
      target.append(*sizes);
    else if (copiesAxis(graph, reshape, unsqueezeToVector(graph, *concat, slot), target.size()))
      target.push_back(0);
    else if (isOneSize(graph, *concat, slot))
      target.push_back(-1);
    else
      return false;
  }
  if (llvm::count(target, -1) > 1) return false;
  graph.setInput(reshape, 1, graph.addInts(target));
  graph.removeIfUnused(concat->output(0));
  return true;
}

bool mergeStaticReshapes(WorkGraph& graph, WorkNode& reshape) {
  llvm::SmallVector<WorkNode*, 4> chain{&reshape};
  while (WorkNode* next = soleReader(graph, chain.back(), {"Reshape", "Squeeze", "Unsqueeze"})) {
    if (next->integerAttribute("allowzero", 0) != 0 || !isStatic(graph.out(*next).weak)) break;
    chain.push_back(next);
  }
  if (chain.size() < 2) return false;
  const Ints target = *staticSizes(graph.out(*chain.back()).weak);
  if (llvm::is_contained(target, 0)) return false;
  fuse(graph, chain, "Reshape", {reshape.input(0), graph.addInts(target)}).attributes = nullptr;
  return true;
}

}  // namespace

bool fuseReshape(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Reshape") || node.integerAttribute("allowzero", 0) != 0) return false;
  return makeTargetConstant(graph, node) || mergeStaticReshapes(graph, node);
}

}  // namespace memplan::ort
