#include "cost_models/tensorrt/engine_limits.h"

#include "cost_models/kernels/limit_list.h"
#include "cost_models/op_table.h"
#include "cost_models/tensorrt/engine_layers.h"

namespace memplan {
namespace {

/// The parser goes by an operator's name alone, so those that share one with a standard operator may pass.
bool onlyOnnxRuntimeHas(const Node& node) {
  static const OpTable<bool> kStandardNames{
      {"DequantizeLinear GatherND Gelu GridSample Pad QuantizeLinear Range Trilu", true}};
  return node.domain == "com.microsoft" ? !kStandardNames.find(node.op) : node.domain == "com.microsoft.nchwc";
}

}  // namespace

std::vector<Requirement> engineLimits(const Graph& graph) {
  LimitList limits;
  const StorageMap storage = engineStorage(graph);
  const auto isWritten = [&](TensorId id) { return id != kNoTensor && storage[id] == id; };
  forEachBlock(graph.main, [&](const Block& block) {
    for (const Node& node : block.nodes) {
      if (onlyOnnxRuntimeHas(node))
        limits.require(1, 0, node, "TensorRT lacks ONNX Runtime's own operators; plan the export that has none");
      if (!node.blocks.empty() || llvm::none_of(node.outputs, isWritten)) continue;
      for (const TensorId id : llvm::concat<const TensorId>(node.outputs, node.inputs)) {
        if (id != kNoTensor) limits.requireCountable(block.guard, graph.tensors[id], graph.tensors[id].name, node);
      }
    }
  });
  return std::move(limits).take();
}

}  // namespace memplan
