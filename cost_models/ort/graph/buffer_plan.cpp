#include "cost_models/ort/graph/buffer_plan.h"

#include <map>
#include <numeric>

#include "cost_models/ort/graph/kernels.h"

namespace memplan::ort {
namespace {

bool hasSameSize(const WorkValue& a, const WorkValue& b) {
  return a.type != DataType::String && b.type != DataType::String && bitsOf(a.type) == bitsOf(b.type) &&
         surelySame(a.weak, b.weak);
}

/// Buffers whose tensors are dead, by the size that the runtime knows them to have.
class FreeList {
 public:
  void add(TensorId id, const WorkValue& value) {
    if (hasSameSize(value, value) && !value.weak->empty()) bySize_[keyOf(value)].push_back(id);
  }

  /// The most recently freed one.
  std::optional<TensorId> take(const WorkValue& value) {
    const auto found = hasSameSize(value, value) ? bySize_.find(keyOf(value)) : bySize_.end();
    if (found == bySize_.end() || found->second.empty()) return std::nullopt;
    return found->second.pop_back_val();
  }

 private:
  static Ints keyOf(const WorkValue& value) {
    Ints key{bitsOf(value.type)};
    for (const WeakDim dim : *value.weak) key.push_back(dim.code());
    return key;
  }

  std::map<Ints, llvm::SmallVector<TensorId, 4>> bySize_;
};

class Planner {
 public:
  explicit Planner(WorkGraph& graph) : graph_(graph), uses_(graph.valueCount()) {
    plan_.owner.resize(graph.valueCount());
    std::iota(plan_.owner.begin(), plan_.owner.end(), 0);
    for (const WorkNode* node : graph.order()) {
      if (node->onCpu != graph.options().cuda) plan_.steps.push_back(node);
    }
    for (TensorId id = 0; id < uses_.size(); ++id) uses_[id] = graph[id].readers.size() + 1;
  }

  BufferPlan plan() && {
    for (const WorkNode* node : plan_.steps) {
      for (size_t slot = 0; slot < node->outputs.size(); ++slot) place(*node, slot);
      for (const TensorId id : llvm::concat<const TensorId>(node->inputs, node->captured, node->outputs)) endUse(id);
    }
    scheduleReleases();
    return std::move(plan_);
  }

 private:
  /// Inputs, outputs and weights outlive the nodes, and host memory is no concern beside a device.
  bool isTemporary(TensorId id) const {
    return graph_[id].producer != nullptr && !graph_[id].isOutput && !graph_[id].onHost;
  }

  std::optional<TensorId> inputToShare(const WorkNode& node) const {
    if (aliasesInput(node) && node.input(0) != kNoTensor) return plan_.owner[node.input(0)];
    const auto slot = inPlaceInput(graph_, node);
    if (!slot || node.input(*slot) == kNoTensor) return std::nullopt;
    const TensorId buffer = plan_.owner[node.input(*slot)];
    if (!isTemporary(buffer) || uses_[buffer] != 1 || !hasSameSize(graph_.in(node, *slot), graph_.out(node)))
      return std::nullopt;
    return buffer;
  }

  void place(const WorkNode& node, size_t slot) {
    const TensorId id = node.outputs[slot];
    if (!isTemporary(id)) return;
    std::optional<TensorId> shared = slot == 0 ? inputToShare(node) : std::nullopt;
    if (!shared && graph_.options().memoryReuse && !graph_[id].readers.empty()) shared = free_.take(graph_[id]);
    if (!shared) return;
    plan_.owner[id] = *shared;
    uses_[*shared] += uses_[id];
  }

  void endUse(TensorId id) {
    if (id == kNoTensor) return;
    const TensorId buffer = plan_.owner[id];
    if (isTemporary(buffer) && --uses_[buffer] == 0) free_.add(buffer, graph_[buffer]);
  }

  // Buffers that die together go back in the order in which the runtime numbers values: by first sight.
  void scheduleReleases() {
    std::vector<std::optional<size_t>> lastRead(uses_.size());
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      for (const TensorId id : llvm::concat<const TensorId>(plan_.steps[step]->inputs, plan_.steps[step]->captured)) {
        if (id != kNoTensor) lastRead[plan_.owner[id]] = step;
      }
    }
    plan_.releasedAfter.resize(plan_.steps.size());
    std::vector<bool> seen(uses_.size());
    for (const WorkNode& node : graph_.nodes()) {
      if (node.removed) continue;
      for (const TensorId id : llvm::concat<const TensorId>(node.inputs, node.captured, node.outputs)) {
        if (!isTemporary(id) || plan_.owner[id] != id || seen[id]) continue;
        seen[id] = true;
        if (lastRead[id])
          plan_.releasedAfter[*lastRead[id]].push_back(id);
        else
          plan_.unread.push_back(id);
      }
    }
  }

  WorkGraph& graph_;
  BufferPlan plan_;
  /// For each buffer: the reads still to come of the tensors in it, plus one for each whose node has not finished.
  std::vector<size_t> uses_;
  FreeList free_;
};

}  // namespace

BufferPlan planBuffers(WorkGraph& graph) { return Planner(graph).plan(); }

}  // namespace memplan::ort
