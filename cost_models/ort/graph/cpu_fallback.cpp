#include "cost_models/ort/graph/cpu_fallback.h"

#include <fmt/core.h>

#include "core/text.h"
#include "cost_models/ort/graph/kernel_limits.h"
#include "cost_models/ort/graph/kernels.h"

namespace memplan::ort {
namespace {

bool handlesOnlyShapes(const WorkGraph& graph, const WorkNode& node) {
  return llvm::all_of(llvm::concat<const TensorId>(node.inputs, node.outputs),
                      [&](TensorId id) { return id == kNoTensor || graph[id].elements.has_value(); });
}

}  // namespace

void CpuFallback::add(WorkGraph& graph) {
  if (!graph.options().cuda) return;
  for (const WorkNode* node : graph.order()) {
    if (!node->onCpu || hasCudaKernel(graph, *node) || handlesOnlyShapes(graph, *node) || isTensorRtPlugin(*node))
      continue;
    const auto known = llvm::find_if(operators_, [&](const Operator& entry) { return entry.op == node->op; });
    ++(known != operators_.end() ? *known : operators_.emplace_back(Operator{node->op, node->name})).nodes;
  }
}

std::string CpuFallback::caveat() const {
  if (operators_.empty()) return "";
  std::vector<std::string> parts;
  parts.reserve(operators_.size());
  for (const auto& [op, firstNode, nodes] : operators_) {
    const std::string others = nodes > 1 ? fmt::format(" and {} more", withCommas(nodes - 1)) : "";
    parts.push_back(fmt::format("{} ({}{})", printable(op), quote(firstNode), others));
  }
  return fmt::format(
      "The CUDA provider has no kernel for these nodes, so they run on the CPU, with their tensors and weights in host "
      "memory: {}.",
      join(parts, ", "));
}

}  // namespace memplan::ort
