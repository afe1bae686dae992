#include "cost_models/torch/eager/kernel_facts.h"

#include "cost_models/op_table.h"

namespace memplan::eager {
namespace {

/// PyTorch's rule: runs of axes that are contiguous among themselves may be split and merged freely.
std::optional<Dims> reshapedStrides(const Dims& from, const Dims& strides, const Dims& to) {
  Dims result(to.size(), 1);
  size_t unfilled = to.size();
  for (size_t axis = from.size(); axis > 0;) {
    if (from[--axis] == 1) continue;
    const Expr base = strides[axis];
    Expr run = from[axis];
    while (axis > 0 && (from[axis - 1] == 1 || strides[axis - 1] == run * base)) run = run * from[--axis];
    for (Expr covered = 1; covered != run; covered = covered * to[unfilled]) {
      if (unfilled == 0) return std::nullopt;
      result[--unfilled] = covered * base;
    }
  }
  return result;
}

}  // namespace

KernelFacts factsOf(const Kernel& kernel, const EagerGraph& graph) {
  using enum Saves;
  static const OpTable<Aliasing> aliasing = {{"Transpose Slice Split Expand Identity", Aliasing::View},
                                             {"Reshape Flatten Squeeze Unsqueeze", Aliasing::Reshape}};
  static const OpTable<CastPolicy> casts = {
      {"Conv ConvTranspose Linear MatMul Gemm Einsum PRelu LSTM GRU RNN FusedAttention Attention", CastPolicy::Half},
      {"Softmax LogSoftmax LayerNormalization GroupNormalization InstanceNormalization ReduceSum ReduceProd CumSum "
       "ReduceL1 ReduceL2 LpNormalization Exp Log Pow Reciprocal Softplus Resize Upsample GridSample "
       "SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss",
       CastPolicy::Float}};
  static const OpTable<Saves> saves = {
      {"Add Sub Neg Sum Concat ReduceSum ReduceMean GlobalAveragePool Cast Pad Resize Upsample Tile CumSum Transpose "
       "Slice Split Expand Identity Reshape Flatten Squeeze Unsqueeze If DepthToSpace SpaceToDepth",
       Nothing},
      {"Relu Sigmoid Tanh Exp Sqrt Reciprocal Softmax LogSoftmax", Output},
      {"Activation Gelu LeakyRelu Elu HardSwish HardSigmoid Softplus Mish Clip Log Abs Erf Sin Cos Pow AveragePool "
       "Conv ConvTranspose BatchNormalization LayerNormalization GroupNormalization InstanceNormalization "
       "RMSNormalization GridSample Max Min PRelu",
       Inputs},
      {"Mul Div MatMul Linear Gemm Einsum", OtherOperand},
      {"MaxPool", InputAndIndices},
      {"Dropout", Mask},
      {"Where Gather GatherND", Integers}};
  static const OpTable<bool> contiguous = {{"MatMul Linear Gemm Softmax LogSoftmax LayerNormalization Einsum", true}};
  static const OpTable<bool> layout = {
      {"Add Sub Mul Div Neg Relu Sigmoid Tanh Exp Sqrt Activation Gelu Cast Clip BatchNormalization Conv Resize "
       "MaxPool",
       true}};
  static const OpTable<bool> passes = {
      {"Add Sum Concat Transpose Identity Reshape Flatten Squeeze Unsqueeze Cast", true}};
  static const OpTable<bool> blas = {{"MatMul Linear Gemm Einsum", true}};

  KernelFacts facts{aliasing.find(kernel.op), casts.find(kernel.op),  saves.find(kernel.op), contiguous.find(kernel.op),
                    layout.find(kernel.op),   passes.find(kernel.op), blas.find(kernel.op)};
  if (kernel.inputs.empty()) return {.saves = Nothing};
  const EagerTensor& input = graph.tensors[kernel.inputs[0]];
  const EagerTensor& output = graph.tensors[kernel.outputs[0]];
  const bool selects = kernel.op == "Gather" && kernel.inputs.size() == 1 && output.shape.size() < input.shape.size();
  if (selects || (kernel.op == "Cast" && input.type == output.type)) facts.aliasing = Aliasing::View;
  if (kernel.op == "Div" && kernel.inputs.size() == 2) facts.saves = Inputs;
  return facts;
}

Dims contiguousStrides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

bool isContiguous(const Dims& shape, const Dims& strides) {
  const Dims dense = contiguousStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  return true;
}

std::optional<Dims> viewStrides(const Kernel& kernel, const Dims& from, const Dims& strides, const Dims& to) {
  Dims result(to.size(), 0);
  if (kernel.op == "Transpose") {
    const Attribute* order = kernel.node->attribute("perm");
    for (size_t axis = 0; axis < to.size(); ++axis)
      result[axis] = strides[order != nullptr && !order->integers.empty()
                                 ? floorRemainder(order->integers[axis], static_cast<int64_t>(to.size()))
                                 : to.size() - 1 - axis];
    return result;
  }
  if (kernel.op == "Expand") {
    for (size_t back = 1; back <= from.size(); ++back)
      if (from[from.size() - back] == to[to.size() - back]) result[to.size() - back] = strides[from.size() - back];
    return result;
  }
  if (kernel.op == "Gather") {
    result = strides;
    result.erase(result.begin() +
                 floorRemainder(kernel.node->integerAttribute("axis", 0), static_cast<int64_t>(from.size())));
    return result;
  }
  if (kernel.op == "Slice" || kernel.op == "Split" || from == to) return strides;
  return isContiguous(from, strides) ? contiguousStrides(to) : reshapedStrides(from, strides, to);
}

}  // namespace memplan::eager
