// Under prefer_nhwc the CUDA provider has kernels that take the channels last. The runtime puts a Transpose on each
// side of such a node, and then pushes them until most cancel.
#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/passes/passes.h"
#include "cost_models/ort/graph/passes/transpose_moves.h"

namespace memplan::ort {
namespace {

bool wantsChannelsLast(const WorkGraph& graph, const WorkNode& node) {
  return !node.onCpu && graph.in(node, 0).weak && (node.domain.empty() || node.is("GridSample")) &&
         node.isAny({"AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool",
                     "GlobalMaxPool", "GridSample", "LRN", "MaxPool", "SpaceToDepth"});
}

std::string_view obstacleAt(const WorkGraph& graph, const WorkNode& node) {
  const DataType type = graph.in(node, 0).type;
  const bool takesDoubles = node.isAny({"BatchNormalization", "DepthToSpace", "LRN", "SpaceToDepth"});
  if (type == DataType::BFloat16 || (type == DataType::Float64 && !takesDoubles) || node.opset < 7)
    return "ONNX Runtime has no such kernel for its type or opset";
  if (node.isAny({"Conv", "ConvTranspose"}) && (!graph.in(node, 1).isConstant() || graph.in(node, 1).fromOuterScope))
    return "its weights are not constants of its own graph";
  // The indices and the statistics of training would keep the old order.
  return node.output(1) != kNoTensor ? "it has several outputs" : "";
}

void wrapInTransposes(WorkGraph& graph, TransposeMoves& moves, WorkNode& node) {
  const Ints toLast = channelsToLast(graph.in(node, 0).rank());
  moves.transposeInput(node, 0, toLast);
  moves.transposeOutputs(node, inverseOf(toLast));
  // The runtime makes a new node, whose index decides when it runs.
  graph.remove(node);
  WorkNode& wrapped = graph.addNode(node.op, node, node.inputs, node.outputs, node.domain);
  wrapped.opset = node.opset;
  wrapped.attributes = node.attributes;
  wrapped.channelsLast = true;
}

}  // namespace

std::string whyNotChannelsLast(WorkGraph& graph) {
  for (const WorkNode* node : graph.order()) {
    if (!wantsChannelsLast(graph, *node)) continue;
    if (const std::string_view why = obstacleAt(graph, *node); !why.empty())
      return fmt::format("node {} ({}): {}", quote(node->name), node->op, why);
  }
  return {};
}

void moveChannelsLast(WorkGraph& graph) {
  if (const std::string why = whyNotChannelsLast(graph); !why.empty())
    throw Undecided(fmt::format("--set prefer_nhwc: not modelled for {}; leave it out", why));
  TransposeMoves moves(graph);
  for (WorkNode* node : std::vector(graph.order())) {
    if (wantsChannelsLast(graph, *node)) wrapInTransposes(graph, moves, *node);
  }
  pushLayoutTransposes(graph);
  // The provider now chooses again among the nodes that it left. It no longer sees where their shape data comes from,
  // so it takes all that it has a kernel for.
  for (WorkNode* node : graph.order()) node->onCpu = !hasCudaKernel(graph, *node);
}

}  // namespace memplan::ort
