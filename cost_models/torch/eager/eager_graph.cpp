#include "cost_models/torch/eager/eager_graph.h"

#include <llvm/ADT/STLExtras.h>

#include "core/text.h"

namespace memplan::eager {
namespace {

EagerTensor lowerTensor(const Tensor& tensor) {
  EagerTensor lowered{tensor.name, {}, tensor.type, tensor.guard, tensor.origin == Tensor::Origin::Weight};
  if (tensor.form == Value::Form::Tensor) {
    lowered.shape = tensor.boundedShape();
  } else {
    lowered.shape = {ceilDiv(tensor.bytes() * 8, std::max(bitsOf(tensor.type), 1))};
  }
  const bool isNumber = isInteger(tensor.type) || product(lowered.shape) == 1;
  lowered.onHost = tensor.origin != Tensor::Origin::Input && tensor.elements && isNumber;
  lowered.hasMadeUpName = tensor.name.starts_with("onnx::") || tensor.name.ends_with("weight_bias");
  return lowered;
}

/// The TorchScript exporter names a node "/encoder/layer.0/MatMul".
std::vector<std::string> scopeOf(const std::string& name) {
  const std::vector<std::string_view> parts = split(name, '/');
  if (!name.starts_with('/') || parts.size() < 2) return {};
  return {parts.begin() + 1, parts.end() - 1};
}

void lowerBlock(const Block& block, EagerGraph& lowered) {
  const auto onDevice = [&](llvm::ArrayRef<TensorId> ids) {
    std::vector<TensorId> kept;
    llvm::copy_if(ids, std::back_inserter(kept),
                  [&](TensorId id) { return id != kNoTensor && !lowered.tensors[id].onHost; });
    return kept;
  };
  for (const Node& node : block.nodes) {
    Kernel kernel{node.name, node.op, scopeOf(node.name), onDevice(node.inputs), onDevice(node.outputs), &node};
    if (!node.name.starts_with('/') && !lowered.kernels.empty()) kernel.scope = lowered.kernels.back().scope;
    for (const Block& inner : node.blocks) {
      lowered.hasLoops = lowered.hasLoops || node.op != "If";
      if (!inner.inputs.empty())
        lowered.kernels.push_back({node.name, node.op, kernel.scope, kernel.inputs, onDevice(inner.inputs), &node});
      lowerBlock(inner, lowered);
      llvm::append_range(kernel.inputs, onDevice(inner.outputs));
    }
    if (kernel.outputs.empty()) continue;
    // The exporter stores equal parameters once, and copies them with Identity.
    if (node.op == "Identity" && kernel.inputs.size() == 1 && lowered.tensors[kernel.inputs[0]].isWeight) {
      lowered.tensors[kernel.outputs[0]].isWeight = true;
      continue;
    }
    lowered.hasScopes = lowered.hasScopes || !kernel.scope.empty();
    lowered.kernels.push_back(std::move(kernel));
  }
}

}  // namespace

EagerGraph lowerToKernels(const Graph& graph) {
  EagerGraph lowered{.inputs = graph.main.inputs, .outputs = graph.main.outputs};
  lowered.tensors.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) lowered.tensors.push_back(lowerTensor(tensor));
  lowerBlock(graph.main, lowered);
  // The exporter makes up names such as "onnx::MatMul_1363" for the parameters that it transposes or folds.
  for (const Kernel& kernel : lowered.kernels) {
    int seen = 0;
    for (const TensorId id : kernel.inputs) {
      EagerTensor& tensor = lowered.tensors[id];
      if (!tensor.isWeight || !tensor.name.starts_with("onnx::") || kernel.scope.empty()) continue;
      tensor.name = join(kernel.scope, ".") + (seen++ == 0 ? ".weight" : ".bias");
    }
  }
  return lowered;
}

}  // namespace memplan::eager
