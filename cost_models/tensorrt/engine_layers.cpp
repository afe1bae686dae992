#include "cost_models/tensorrt/engine_layers.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

/// What a layer's kernel can take in, in this order.
enum class Epilogue : uint8_t { None, Scale, Residual, Activation };

bool isStandard(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && llvm::is_contained(ops, node.op);
}

std::vector<size_t> countEngineReads(const Graph& graph) {
  std::vector<size_t> reads(graph.tensors.size());
  forEachBlock(graph.main, [&](const Block& block) {
    for (const TensorId output : block.outputs) ++reads[output];
    for (const Node& node : block.nodes) {
      for (const TensorId input : node.inputs) {
        if (input != kNoTensor) ++reads[input];
      }
    }
  });
  return reads;
}

Epilogue epilogueOf(const Graph& graph, const Node& node, size_t fusedInput) {
  if (node.outputs.size() != 1 || node.outputs[0] == kNoTensor) return Epilogue::None;
  if (graph.tensors[node.outputs[0]].shape != graph.tensors[node.inputs[fusedInput]].shape) return Epilogue::None;
  if (isStandard(node, {"Add", "Mul"})) {
    if (graph.tensors[node.inputs[1 - fusedInput]].origin == Tensor::Origin::Weight) return Epilogue::Scale;
    return node.op == "Add" ? Epilogue::Residual : Epilogue::None;
  }
  if (fusedInput != 0) return Epilogue::None;
  if (isStandard(node, {"BatchNormalization"})) return Epilogue::Scale;
  return isStandard(node, {"Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh"}) ? Epilogue::Activation : Epilogue::None;
}

void fuseEngineBlock(const Graph& graph, const std::vector<size_t>& reads, Block& block) {
  struct OpenLayer {
    size_t node;
    Epilogue reached;
  };
  llvm::DenseMap<TensorId, OpenLayer> open;
  std::vector<Node>& nodes = block.nodes;
  for (size_t n = 0; n < nodes.size(); ++n) {
    Node& node = nodes[n];
    for (Block& inner : node.blocks) fuseEngineBlock(graph, reads, inner);
    if (isStandard(node, {"Conv", "ConvTranspose", "Gemm", "MatMul"}) && node.outputs[0] != kNoTensor) {
      open[node.outputs[0]] = {n, Epilogue::None};
      continue;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorId input = node.inputs[i];
      if (input == kNoTensor || reads[input] != 1 || open.count(input) == 0) continue;
      const OpenLayer layer = open.lookup(input);
      const Epilogue epilogue = epilogueOf(graph, node, i);
      if (epilogue <= layer.reached && (epilogue != Epilogue::Scale || layer.reached != epilogue)) continue;
      // The fused layer runs in the place of its last part, where all its inputs exist.
      Node& head = nodes[layer.node];
      node.inputs.erase(node.inputs.begin() + i);
      node.inputs.append(head.inputs);
      node.name = head.name;
      node.op = head.op + "+" + node.op;
      head.op.clear();
      open[node.outputs[0]] = {n, epilogue};
      break;
    }
  }
  std::erase_if(nodes, [](const Node& node) { return node.op.empty(); });
}

}  // namespace

void fuseEngineLayers(Graph& graph) { fuseEngineBlock(graph, countEngineReads(graph), graph.main); }

StorageMap engineStorage(const Graph& graph) {
  StorageMap storage = separateStorage(graph);
  std::vector<bool> returned(graph.tensors.size());
  forEachBlock(graph.main, [&](const Block& block) {
    for (const TensorId output : block.outputs) returned[output] = true;
  });
  forEachBlock(graph.main, [&](const Block& block) {
    for (const Node& node : block.nodes) {
      const TensorId output = node.outputs.empty() ? kNoTensor : node.outputs[0];
      if (output == kNoTensor || returned[output]) continue;
      if (graph.tensors[output].elements) {
        storage[output] = kNoTensor;
      } else if (isStandard(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"})) {
        storage[output] = storage[node.inputs[0]];
      }
    }
  });
  return storage;
}

}  // namespace memplan
