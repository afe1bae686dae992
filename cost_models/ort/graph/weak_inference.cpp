#include "cost_models/ort/graph/weak_inference.h"

#include "cost_models/ort/graph/weak_rules.h"

namespace memplan::ort {
namespace {

/// A number beats a name, and the name that is already there beats a new one.
bool mergeInto(WeakShape& known, const WeakDims& inferred) {
  if (!known) {
    known = inferred;
    return true;
  }
  bool changed = false;
  for (size_t i = 0; i < inferred.size(); ++i) {
    WeakDim& dim = (*known)[i];
    if (dim.isNumber() || inferred[i].isUnknown() || !(dim.isUnknown() || inferred[i].isNumber())) continue;
    dim = inferred[i];
    changed = true;
  }
  return changed;
}

/// Where two numbers clash, the runtime keeps only the dimensions on which both shapes agree.
bool dropIfRefuted(WeakDims& declared, const WeakDims& inferred) {
  const auto clash = [](const auto& dims) {
    const auto [ours, theirs] = dims;
    return ours.isNumber() && theirs.isNumber() && ours != theirs;
  };
  if (llvm::none_of(llvm::zip(declared, inferred), clash)) return false;
  for (size_t i = 0; i < declared.size(); ++i) {
    if (declared[i] != inferred[i]) declared[i] = WeakDim();
  }
  return true;
}

/// From stale inputs the runtime infers stale sizes again, while our rules would take the true ones.
bool mayRefute(const WorkGraph& graph, const WorkNode& node, const WorkValue& output) {
  return output.hasStaleSize() && llvm::none_of(node.inputs, [&](TensorId id) { return graph[id].hasStaleSize(); });
}

bool readsOnlyNumbers(const WorkGraph& graph, const WorkNode& shape) {
  const WeakShape& dims = graph.in(shape, 0).weak;
  if (!dims) return false;
  const auto [begin, end] = shapeSlice(shape, std::ssize(*dims));
  return std::all_of(dims->begin() + begin, dims->begin() + end, [](WeakDim dim) { return dim.isNumber(); });
}

/// Since 1.24, inference follows known dimensions through a few operators, though never mixed with constants.
bool propagatesElements(const WorkGraph& graph, const WorkNode& node) {
  if (graph.options().minorVersion < 24) return false;
  if (!graph.in(node, 0).propagated) return node.is("Shape") && readsOnlyNumbers(graph, node);
  if (node.isAny({"Squeeze", "Unsqueeze", "Cast", "Size"})) return true;
  if (node.is("Gather")) return graph.in(node, 1).constantScalar().has_value();
  return node.isAny({"Concat", "Add", "Sub", "Mul", "Div"}) &&
         llvm::all_of(node.inputs, [&](TensorId input) { return graph[input].propagated; });
}

}  // namespace

void inferWeakShapes(WorkGraph& graph, WorkNode& node) {
  if (!std::exchange(node.needsInference, false)) return;
  const WeakRule rule = weakRuleOf(node);
  const bool propagates = propagatesElements(graph, node);
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    WorkValue& output = graph[node.outputs[slot]];
    if (output.form != Value::Form::Tensor) continue;
    bool changed = propagates && !std::exchange(output.propagated, true);
    const bool isInDoubt = mayRefute(graph, node, output);
    if (isInDoubt || !isStatic(output.weak)) {
      const WeakShape inferred = rule({graph, node, slot});
      if (hasRank(inferred, output.rank()))
        changed |= (isInDoubt && dropIfRefuted(*output.weak, *inferred)) || mergeInto(output.weak, *inferred);
    }
    if (!changed) continue;
    for (WorkNode* reader : output.readers) reader->needsInference = true;
  }
}

void inferWeakShapes(WorkGraph& graph) {
  for (WorkNode* node : graph.order()) inferWeakShapes(graph, *node);
}

Ints permutationOf(const WorkGraph& graph, const WorkNode& transpose) {
  const size_t rank = graph.in(transpose, 0).rank();
  const Attribute* given = transpose.attribute("perm");
  const bool isGiven = given != nullptr && given->integers.size() == rank;
  Ints perm;
  for (size_t i = 0; i < rank; ++i) {
    const size_t reversed = rank - 1 - i;
    perm.push_back(static_cast<int64_t>(isGiven ? normalAxis(given->integers[i], rank).value_or(i) : reversed));
  }
  return perm;
}

}  // namespace memplan::ort
