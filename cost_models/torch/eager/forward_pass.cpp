#include "cost_models/torch/eager/forward_pass.h"

#include <llvm/ADT/STLExtras.h>

#include "cost_models/kernels/cudnn_nodes.h"

namespace memplan::eager {

ForwardPass::ForwardPass(const EagerGraph& graph, const TorchJob& job, RunBuilder& builder)
    : values(graph.tensors.size()), graph_(graph), job_(job), builder_(builder), releases_(findReleases(graph)) {}

/// Undefined: each tensor has the type that the file gives it.
DataType ForwardPass::computeType(const Kernel& kernel, const KernelFacts& facts) const {
  DataType widest = DataType::Undefined;
  for (const TensorId id : job_.autocast ? kernel.inputs : std::vector<TensorId>()) {
    // A norm's parameters do not widen its result.
    const bool counts = isFloating(values[id].type) && (kernel.op != "BatchNormalization" || id == kernel.inputs[0]);
    if (counts && (widest == DataType::Undefined || bitsOf(values[id].type) > bitsOf(widest))) widest = values[id].type;
  }
  if (widest == DataType::Undefined || widest == DataType::Float64 || facts.cast == CastPolicy::Promote) return widest;
  return facts.cast == CastPolicy::Half ? DataType::Float16 : DataType::Float32;
}

LiveTensor ForwardPass::prepare(TensorId id, const Kernel& kernel, const KernelFacts& facts, DataType as) {
  const EagerTensor& tensor = graph_.tensors[id];
  LiveTensor value = values[id];
  const bool widensItself = kernel.op.ends_with("Softmax") || kernel.op == "ReduceSum";
  const bool casts = facts.cast != CastPolicy::Promote && as != DataType::Undefined && isFloating(value.type) &&
                     value.type != as && !widensItself;
  const auto copy = [&](const char* why) {
    return builder_.allocate({tensor.bytesAs(value.type), Buffer::Kind::Scratch, tensor.name + why, tensor.shape});
  };
  if (casts) {
    value.type = as;
    if (tensor.isWeight && !halfWeights_.contains(id)) halfWeights_[id] = copy(", cast");
    value.storage = tensor.isWeight ? halfWeights_[id] : copy(", cast");
  }
  // A matrix product takes a transposed matrix as it is.
  const bool isMatrix = facts.usesBlas && tensor.shape.size() <= 3 && kernel.op != "Linear";
  if (facts.needsContiguous && !isMatrix && value.storage && !isContiguous(tensor.shape, value.strides)) {
    value.storage = copy(", made contiguous");
    value.strides = contiguousStrides(tensor.shape);
  }
  return value;
}

LiveTensor ForwardPass::produce(TensorId id, const Kernel& kernel, const KernelFacts& facts,
                                const std::vector<LiveTensor>& operands, DataType as) {
  const EagerTensor& tensor = graph_.tensors[id];
  const bool follows =
      as != DataType::Undefined && isFloating(tensor.type) && (kernel.op != "Cast" || facts.aliasing == Aliasing::View);
  LiveTensor value{.type = follows ? as : tensor.type, .strides = contiguousStrides(tensor.shape)};
  value.needsGradient =
      isFloating(value.type) && llvm::any_of(operands, [](const LiveTensor& v) { return v.needsGradient; });
  if (facts.aliasing != Aliasing::Never) {
    if (auto strides = viewStrides(kernel, graph_.tensors[kernel.inputs[0]].shape, operands[0].strides, tensor.shape))
      return {operands[0].storage, value.type, std::move(*strides), value.needsGradient};
  }
  const bool isConvolution = kernel.op == "Conv" || kernel.op == "Resize" || kernel.op == "MaxPool";
  if (facts.keepsLayout && !isConvolution && graph_.tensors[kernel.inputs[0]].shape == tensor.shape &&
      operands[0].storage && operands[0].storage->bytes == tensor.bytesAs(operands[0].type)) {
    value.strides = operands[0].strides;
  } else if (tensor.shape.size() == 4 &&
             (kernel.op == "FusedAttention" ||
              (isConvolution && operands[0].strides.size() == 4 && operands[0].strides[1] == 1))) {
    // Fused attention has its heads inside the sequence, and channels-last stays so.
    const Dims& s = tensor.shape;
    value.strides =
        isConvolution ? Dims{s[1] * s[2] * s[3], 1, s[1] * s[3], s[1]} : Dims{s[1] * s[2] * s[3], s[3], s[1] * s[3], 1};
  }
  value.storage = builder_.allocate({tensor.bytesAs(value.type), Buffer::Kind::Activation, tensor.name, tensor.shape});
  return value;
}

std::optional<CudnnLayer> ForwardPass::layerOf(const Kernel& kernel, const std::vector<LiveTensor>& operands) const {
  if (kernel.node == nullptr || kernel.node->op != kernel.op || operands.empty()) return std::nullopt;
  auto layer = cudnnLayerOf(*kernel.node, operands[0].type, [&](TensorId id) { return graph_.tensors[id].shape; });
  if (!layer) return layer;
  if (auto* recurrence = std::get_if<Recurrence>(&*layer)) {
    recurrence->trains = job_.train;
  } else {
    auto& convolution = std::get<Convolution>(*layer);
    const Dims& strides = operands[0].strides;
    // PyTorch makes a line contiguous, whatever its strides.
    convolution.channelsLast |= strides.size() > 3 && strides[1] == 1 && !isContiguous(convolution.input, strides);
  }
  return layer;
}

void ForwardPass::save(const Kernel& kernel, const KernelFacts& facts, const std::vector<LiveTensor>& operands,
                       TapeEntry& entry) {
  const EagerTensor& output = graph_.tensors[kernel.outputs[0]];
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool otherNeedsIt = i < 2 && operands.size() > 1 && operands[1 - i].needsGradient;
    if (facts.saves == Saves::Everything || facts.saves == Saves::Inputs || facts.saves == Saves::InputAndIndices ||
        (facts.saves == Saves::OtherOperand && otherNeedsIt) ||
        (facts.saves == Saves::Integers && !isFloating(operands[i].type)))
      entry.saved.push_back(operands[i].storage);
  }
  if (facts.saves == Saves::Everything || facts.saves == Saves::Output)
    for (const TensorId id : kernel.outputs) entry.saved.push_back(values[id].storage);
  if (facts.saves == Saves::InputAndIndices)
    entry.saved.push_back(builder_.scratch(output.bytesAs(DataType::Int64), output.name + ", indices"));
  if (facts.saves == Saves::Mask)
    entry.saved.push_back(builder_.scratch(output.bytesAs(DataType::Bool), output.name + ", mask"));
  // cuDNN keeps every gate of every time step.
  constexpr int64_t kGatesAndStates = 6;
  if (kernel.op == "LSTM" || kernel.op == "GRU" || kernel.op == "RNN")
    entry.saved.push_back(
        builder_.scratch(output.bytesAs(values[kernel.outputs[0]].type) * kGatesAndStates, output.name + ", gates"));
}

TapeEntry ForwardPass::run(size_t index, TorchPhase phase) {
  const Kernel& kernel = graph_.kernels[index];
  const KernelFacts facts = factsOf(kernel, graph_);
  builder_.beginStep(phase, kernel.name, kernel.op);
  TapeEntry entry;
  {
    const DataType as = computeType(kernel, facts);
    std::vector<LiveTensor> operands;
    for (const TensorId id : kernel.inputs) {
      operands.push_back(prepare(id, kernel, facts, as));
      entry.operands.push_back({values[id].type, operands.back().type, values[id].needsGradient});
    }
    for (const TensorId id : kernel.outputs) values[id] = produce(id, kernel, facts, operands, as);
    if (facts.usesBlas) builder_.useBlas();
    if (llvm::any_of(kernel.outputs, [&](TensorId id) { return values[id].needsGradient; }))
      save(kernel, facts, operands, entry);
    entry.cudnnLayer = layerOf(kernel, operands);
    if (entry.cudnnLayer)
      builder_.useCudnn(*entry.cudnnLayer, CudnnPass::Forward, graph_.tensors[kernel.outputs[0]].guard);
  }
  for (const TensorId id : releases_[index]) values[id] = {};
  return entry;
}

}  // namespace memplan::eager
