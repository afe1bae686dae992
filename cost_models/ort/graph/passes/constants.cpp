// Passes that compute a thing once: equal constants, equal nodes, and nodes whose inputs are all constant.
#include <map>
#include <numeric>
#include <unordered_map>
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/weak_inference.h"

namespace memplan::ort {
namespace {

/// Equal for constants that the runtime merges; empty for one that it leaves alone.
Ints sharingKey(const WorkValue& value) {
  constexpr size_t kMostElements = 8;
  const bool isSharedType = value.type == DataType::Int32 || value.type == DataType::Int64 ||
                            (isFloat(value.type) && value.type != DataType::BFloat16);
  if (!value.isConstant() || value.fromOuterScope || value.isOutput || !isSharedType || !value.elements ||
      value.elements->empty() || value.elements->size() > kMostElements)
    return {};
  Ints key{static_cast<int64_t>(value.type), static_cast<int64_t>(value.rank())};
  for (const Expr number : llvm::concat<const Expr>(value.shape, *value.elements)) {
    if (!number.isConstant()) return {};
    key.push_back(number.value());
  }
  return key;
}

bool isDeterministic(const WorkNode& node) {
  if (!node.domain.empty()) return node.isAny({"QuantizeLinear", "DequantizeLinear"});
  return !node.hasSubgraphs() && !node.op.starts_with("Random") && !node.isAny({"Dropout", "Multinomial", "Bernoulli"});
}

bool isSameAttribute(const Attribute& a, const Attribute& b) {
  if (a.tensor && b.tensor) {
    return a.tensor->type == b.tensor->type && a.tensor->shape == Dims{1} && b.tensor->shape == Dims{1} &&
           a.tensor->elements && a.tensor->elements == b.tensor->elements;
  }
  return std::tie(a.integer, a.real, a.text, a.integers, a.reals, a.texts, a.tensor) ==
         std::tie(b.integer, b.real, b.text, b.integers, b.reals, b.texts, b.tensor);
}

/// The runtime writes out defaults before it compares. These are the ones that exporters leave out only at times.
bool isUsualDefault(const WorkNode& node, const Attribute& attribute) {
  return attribute.integer == 0 && (attribute.name == "allowzero" || attribute.name == "start" ||
                                    (attribute.name == "axis" && node.is("Gather")));
}

bool hasAttributesOf(const WorkNode& node, const WorkNode& other) {
  return !other.attributes || llvm::all_of(*other.attributes, [&](const Attribute& attribute) {
    const Attribute* own = node.attribute(attribute.name);
    return own != nullptr ? isSameAttribute(*own, attribute) : isUsualDefault(other, attribute);
  });
}

bool computesTheSame(const WorkGraph& graph, const WorkNode& a, const WorkNode& b) {
  return a.op == b.op && a.domain == b.domain && a.inputs == b.inputs && a.outputs.size() == b.outputs.size() &&
         llvm::is_contained(a.outputs, kNoTensor) == llvm::is_contained(b.outputs, kNoTensor) &&
         graph.out(a).type == graph.out(b).type && hasAttributesOf(a, b) && hasAttributesOf(b, a);
}

/// A weight's DequantizeLinear stays, unless one node and a QuantizeLinear lead straight back to integers.
bool leadsBackToIntegers(const WorkGraph& graph, const WorkNode& dequantize) {
  if (!hasOnlyEdges(graph, &dequantize, 1)) return false;
  const WorkNode* middle = graph.out(dequantize).readers.front();
  return middle->inputs.size() == 1 && soleReader(graph, middle, {"QuantizeLinear"}) != nullptr;
}

bool canEvaluate(const WorkGraph& graph, const WorkNode& node) {
  constexpr int64_t kLargestResult = int64_t{1} << 30;
  if (!llvm::all_of(node.inputs, [&](TensorId input) { return input == kNoTensor || graph[input].isConstant(); }))
    return false;
  if (!isDeterministic(node) || lacksCpuKernel(graph, node)) return false;
  if (node.is("DequantizeLinear") && !leadsBackToIntegers(graph, node)) return false;
  return llvm::all_of(node.outputs, [&](TensorId id) {
    const WorkValue& output = graph[id];
    return id == kNoTensor || (output.form == Value::Form::Tensor && output.elementCount().isConstant() &&
                               output.bytes().value() <= kLargestResult);
  });
}

}  // namespace

bool shareConstants(WorkGraph& graph) {
  std::vector<TensorId> shared(graph.valueCount());
  std::iota(shared.begin(), shared.end(), 0);
  std::vector<bool> captured(shared.size());
  for (const WorkNode* node : graph.order()) {
    for (const TensorId id : node->captured) captured[id] = true;
  }
  std::map<Ints, TensorId> firstOfKey;
  for (TensorId id = 0; id < shared.size(); ++id) {
    const Ints key = sharingKey(graph[id]);
    if (!key.empty() && !captured[id]) shared[id] = firstOfKey.try_emplace(key, id).first->second;
  }
  bool changed = false;
  for (WorkNode* node : graph.order()) {
    for (TensorId& input : node->inputs) {
      if (input == kNoTensor || shared[input] == input) continue;
      input = shared[input];
      changed = true;
    }
  }
  return changed;
}

bool mergeEqualNodes(WorkGraph& graph) {
  const std::vector<WorkNode*> order = graph.order();
  std::unordered_multimap<size_t, const WorkNode*> seen(order.size());
  bool changed = false;
  for (WorkNode* node : order) {
    if (!isDeterministic(*node) || node->is("DequantizeLinear")) continue;
    const size_t hash =
        llvm::hash_combine(node->op, llvm::hash_combine_range(node->inputs.begin(), node->inputs.end()));
    const auto [begin, end] = seen.equal_range(hash);
    const auto first =
        std::find_if(begin, end, [&](const auto& entry) { return computesTheSame(graph, *entry.second, *node); });
    if (first == end) {
      seen.emplace(hash, node);
      continue;
    }
    for (const auto [own, earlier] : llvm::zip(node->outputs, first->second->outputs)) {
      if (graph[own].isOutput || earlier == kNoTensor) continue;
      graph.redirectReaders(own, earlier);
      changed = true;
    }
    removeIfIdle(graph, *node);
  }
  return changed;
}

bool foldConstants(WorkGraph& graph, WorkNode& node) {
  inferWeakShapes(graph, node);
  if (node.is("If") && graph.in(node, 0).isConstant() && node.source->blocks.size() == 1) {
    graph.inlineBranch(node);
    return true;
  }
  if (node.is("Shape") ? !isStatic(graph.in(node, 0).weak) : !canEvaluate(graph, node)) return false;
  graph.fold(node);
  return true;
}

}  // namespace memplan::ort
