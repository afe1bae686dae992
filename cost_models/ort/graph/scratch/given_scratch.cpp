// Work space that only the user can know.
#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/graph/kernel_limits.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {

bool hasUnknownKernel(const WorkNode& node) {
  const bool isCustom =
      !node.domain.empty() && !node.domain.starts_with("ai.onnx") && !node.domain.starts_with(kContribDomain);
  return (isCustom || (node.source != nullptr && node.source->isAssumed)) && !isTensorRtPlugin(node);
}

Scratch givenScratch(const KernelCall& call) {
  const OrtProgramOptions& options = call.graph.options();
  if (const auto given = options.scratchByOperator.find(call.node.op); given != options.scratchByOperator.end())
    return {.bytes = {given->second}, .caveat = "Some kernels' work space is as --scratch gives it."};
  if (!options.needsAllScratch)
    return {.caveat = "Some kernels' work space is unknown, and is left out; a verdict needs it from --scratch."};
  throw Undecided(fmt::format(
      "node {} ({}): its kernel's work space is unknown; give the most that it takes with --scratch {}, or 0 for none",
      quote(call.node.name), printable(call.node.op), shellWord(printable(call.node.op) + "=SIZE")));
}

}  // namespace memplan::ort
