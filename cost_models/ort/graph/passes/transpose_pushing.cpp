// Transposes move down the graph where that is likely to let them cancel.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"
#include "cost_models/ort/graph/passes/transpose_handlers.h"

namespace memplan::ort {
namespace {

/// The runtime's measure of what transposing a tensor costs.
int transposeCost(const WorkValue& value) {
  constexpr int kOfUnknownRank = 5;
  if (!value.weak) return kOfUnknownRank;
  return static_cast<int>(llvm::count_if(*value.weak, [](WeakDim dim) { return !dim.is(1); }));
}

class TransposePusher {
 public:
  explicit TransposePusher(WorkGraph& graph, bool forcesLayout = false)
      : graph_(graph), forcesLayout_(forcesLayout), moves_(graph), leadsToTranspose_(graph.valueCount()) {}

  bool run(bool onlyOnCpu) {
    const std::vector<WorkNode*> order = graph_.order();
    for (const WorkNode* node : llvm::reverse(order)) markInputs(*node);
    bool changed = false;
    for (WorkNode* node : order) {
      if (!node->removed && (node->onCpu || !onlyOnCpu)) changed |= pushThrough(*node);
    }
    return changed;
  }

 private:
  llvm::SmallVector<size_t, 4> slotsOf(const WorkNode& node, TransposeHandler handler) const {
    using Inputs = TransposeHandler::Inputs;
    llvm::SmallVector<size_t, 4> slots;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const bool isLeftOut = (handler.inputs == Inputs::First && slot > 0) ||
                             (handler.inputs == Inputs::NonScalar && hasRank(graph_.in(node, slot).weak, 0));
      if (!isLeftOut && node.inputs[slot] != kNoTensor) slots.push_back(slot);
    }
    return slots;
  }

  bool leadsToTranspose(const WorkNode& node) const {
    return llvm::any_of(node.outputs,
                        [&](TensorId id) { return id < leadsToTranspose_.size() && leadsToTranspose_[id]; });
  }

  void markInputs(const WorkNode& node) {
    if (!node.is("Transpose") && !leadsToTranspose(node)) return;
    const TransposeHandler handler = transposeHandlerOf(node);
    if (!node.is("Transpose") && (handler.push == nullptr || !handler.passesItOn)) return;
    for (const size_t slot : slotsOf(node, handler)) leadsToTranspose_[node.inputs[slot]] = true;
  }

  int inputCost(const WorkValue& input, const Ints& perm) const {
    if (input.isConstant() || isQuantizedWeight(graph_, input)) return 0;
    const Ints earlier = statedPermutation(input.producer);
    if (earlier.empty()) return transposeCost(input);
    const auto hasHandler = [](const WorkNode* reader) { return transposeHandlerOf(*reader).push != nullptr; };
    return earlier == perm && !input.isOutput && llvm::all_of(input.readers, hasHandler) ? -transposeCost(input) : 0;
  }

  bool pays(const Push& push, TransposeHandler handler) const {
    if (push.node.is("Transpose")) return true;
    if (forcesLayout_ && !push.node.is("Concat")) {
      const Ints toLast = channelsToLast(push.perm.size());
      if (push.perm == toLast || push.perm == inverseOf(toLast)) return true;
    }
    int cost = 0;
    for (const size_t slot : push.slots) cost += inputCost(graph_.in(push.node, slot), push.perm);
    int outputCost = 0;
    if (handler.passesItOn && !leadsToTranspose(push.node)) {
      for (const TensorId output : push.node.outputs) outputCost = std::max(outputCost, transposeCost(graph_[output]));
    }
    return cost + outputCost < 0;
  }

  bool pushThrough(WorkNode& node) {
    if (firstProducer(graph_, node, "Transpose") == nullptr) return false;
    const TransposeHandler handler = transposeHandlerOf(node);
    if (handler.push == nullptr) return false;
    const auto slots = slotsOf(node, handler);
    llvm::SmallVector<Ints, 2> refused;
    for (const size_t slot : slots) {
      WorkNode* transpose = graph_.in(node, slot).producer;
      const Ints perm = statedPermutation(transpose);
      if (perm.empty() || perm.size() != graph_.in(node, slot).rank() || llvm::is_contained(refused, perm)) continue;
      const Push push{graph_, moves_, *transpose, node, perm, slots};
      if (pays(push, handler) && handler.push(push)) return true;
      refused.push_back(perm);
    }
    return false;
  }

  WorkGraph& graph_;
  bool forcesLayout_;
  TransposeMoves moves_;
  /// By tensor, as the graph stood at the start.
  std::vector<bool> leadsToTranspose_;
};

}  // namespace

bool pushTransposes(WorkGraph& graph) {
  const bool pushed = TransposePusher(graph).run(false);
  return repairQuantizedUnits(graph) || pushed;
}

bool pushTransposesOnCpu(WorkGraph& graph) { return TransposePusher(graph).run(true); }

bool pushLayoutTransposes(WorkGraph& graph) {
  const bool pushed = TransposePusher(graph, /*forcesLayout=*/true).run(false);
  return repairQuantizedUnits(graph) || pushed;
}

}  // namespace memplan::ort
