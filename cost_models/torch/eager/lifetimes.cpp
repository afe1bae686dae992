#include "cost_models/torch/eager/eager_graph.h"
#include "cost_models/torch/module.h"

namespace memplan::eager {
namespace {

size_t commonDepth(const Kernel& a, const Kernel& b) {
  return std::ranges::mismatch(a.scope, b.scope).in1 - a.scope.begin();
}

/// For each kernel and each of its modules, the last kernel of that call.
std::vector<std::vector<size_t>> findCallEnds(const std::vector<Kernel>& kernels) {
  std::vector<std::vector<size_t>> ends(kernels.size());
  for (size_t k = kernels.size(); k-- > 0;) {
    ends[k].assign(kernels[k].scope.size(), k);
    if (k + 1 < kernels.size())
      std::copy_n(ends[k + 1].begin(), commonDepth(kernels[k], kernels[k + 1]), ends[k].begin());
  }
  return ends;
}

/// The depth of its innermost numbered module, such as "layer.3"; 0 for none.
size_t innermostLayer(const Kernel& kernel) {
  size_t depth = kernel.scope.size();
  while (depth > 0 && repeatedLayerOf(kernel.scope[depth - 1]).empty()) --depth;
  return depth;
}

/// Code rebinds a name while a value keeps its meaning, as in `x = f(x)`, and takes a new name for a rearranged one.
/// So what a module rearranges between the calls of its children stays until it returns.
bool isNamedLocal(const Kernel& producer, const Kernel& reader, size_t depth) {
  const bool isOwnResult = producer.scope.size() == depth;
  const bool isOwnOperand = reader.scope.size() == depth;
  return isOwnResult != isOwnOperand && (isOwnResult ? producer : reader).op == "Reshape";
}

}  // namespace

std::vector<std::vector<TensorId>> findReleases(const EagerGraph& graph) {
  const std::vector<Kernel>& kernels = graph.kernels;
  const std::vector<std::vector<size_t>> callEnds = findCallEnds(kernels);
  std::vector<const Kernel*> producers(graph.tensors.size());
  std::vector<size_t> lastUse(graph.tensors.size());
  for (size_t k = 0; k < kernels.size(); ++k) {
    for (const TensorId id : kernels[k].inputs) {
      if (producers[id] == nullptr) continue;
      lastUse[id] = std::max(lastUse[id], k);
      // The caller holds an argument for the whole call.
      const size_t depth = commonDepth(kernels[k], *producers[id]);
      if (depth < callEnds[k].size()) lastUse[id] = std::max(lastUse[id], callEnds[k][depth]);
      // Without module names, the next few kernels stand for the rest of the call.
      constexpr size_t kUsualCallRest = 8;
      const size_t returns =
          callEnds[k].empty() ? std::min(k + kUsualCallRest, kernels.size() - 1) : callEnds[k].back();
      // A concatenation is given a list that is a local too, unless it joins the halves of a roll.
      const bool isListed = kernels[k].op == "Concat" && producers[id]->op != "Slice";
      if (kernels[k].keepsOperands || isListed) lastUse[id] = std::max(lastUse[id], returns);
      if (depth > 0 && isNamedLocal(*producers[id], kernels[k], depth))
        lastUse[id] = std::max(lastUse[id], callEnds[k][depth - 1]);
      // Attention returns its probabilities, and the layer around it holds them, if only as `_`.
      if (const size_t layer = innermostLayer(kernels[k]);
          kernels[k].keepsOperands && producers[id]->op == "Softmax" && layer > 0)
        lastUse[id] = std::max(lastUse[id], callEnds[k][layer - 1]);
    }
    for (const TensorId id : kernels[k].outputs) producers[id] = &kernels[k], lastUse[id] = k;
  }
  for (const TensorId id : graph.outputs) producers[id] = nullptr;
  std::vector<std::vector<TensorId>> releases(kernels.size());
  for (TensorId id = 0; id < producers.size(); ++id)
    if (producers[id] != nullptr) releases[lastUse[id]].push_back(id);
  return releases;
}

}  // namespace memplan::eager
