#include "cost_models/precision.h"

namespace memplan {
namespace {

/// Inputs that the standard fixes as float32. A converter leaves them so.
bool mustStayFloat32(const Node& node, size_t slot) {
  return ((node.op == "Resize" || node.op == "Upsample") && slot > 0) || node.op == "Range" ||
         (node.op == "NonMaxSuppression" && slot > 2);
}

/// Marks those inputs, and the small tensors that they are computed from.
void markFloat32(const Graph& graph, const Block& block, std::vector<bool>& stays) {
  for (const Node& node : llvm::reverse(block.nodes)) {
    const bool feedsFloat32 = llvm::any_of(node.outputs, [&](TensorId id) { return id != kNoTensor && stays[id]; });
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const TensorId id = node.inputs[slot];
      if (id == kNoTensor || graph.tensors[id].type != DataType::Float32) continue;
      if (mustStayFloat32(node, slot) || (feedsFloat32 && graph.tensors[id].elements)) stays[id] = true;
    }
  }
}

void convert(Value& value, DataType to) {
  if (value.type == DataType::Float32) value.type = to;
  for (Value& item : value.items) convert(item, to);
}

}  // namespace

Graph convertPrecision(const Graph& graph, DataType to) {
  std::vector<bool> stays(graph.tensors.size());
  forEachBlock(graph.main, [&](const Block& block) { markFloat32(graph, block, stays); });
  Graph converted = graph;
  for (size_t id = 0; id < stays.size(); ++id) {
    if (!stays[id]) convert(converted.tensors[id], to);
  }
  return converted;
}

}  // namespace memplan
