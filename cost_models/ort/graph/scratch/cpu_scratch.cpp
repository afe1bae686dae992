#include "cost_models/op_table.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {
namespace {

using Call = const KernelCall&;

Expr spatialSize(const Value& value) {
  const Dims shape = value.boundedShape();
  return product(llvm::ArrayRef<Expr>(shape).drop_front(std::min<size_t>(2, shape.size())));
}

/// One image, unfolded so that the convolution becomes a matrix product. Large float32 ones are unfolded piecemeal.
Scratch conv(Call call) {
  const WorkValue& weights = call.in(call.node.is("QLinearConv") ? 3 : 1);
  const Expr unfolded = call.width() * sizeOf(weights, 1) * spatialSize(weights) * spatialSize(call.out());
  if (call.in(0).type != DataType::Float32 || weights.rank() > 5 || call.graph.options().minorVersion < 30)
    return {{unfolded}};
  constexpr int64_t kPieceBytes = 65536;
  constexpr int64_t kMostThreads = 16;
  return {{select(less(spatialSize(call.out()), sizeOf(weights, 0)), unfolded, kMostThreads * kPieceBytes)}};
}

Scratch convTranspose(Call call) {
  return {{call.width() * sizeOf(call.in(1), 1) * spatialSize(call.in(1)) * spatialSize(call.in(0))}};
}

/// The gates of every step, and reordered copies of the input and the result.
Scratch recurrent(Call call) {
  const Expr gates = sizeOf(call.in(2), 0) * sizeOf(call.in(2), 1) * sizeOf(call.in(0), 1) * call.width();
  return {{gates * sizeOf(call.in(0), 0), 4 * gates, call.in(0).bytes(), call.out().bytes()}};
}

Scratch copyOfInput(Call call) { return {{call.in(0).bytes()}}; }

}  // namespace

Scratch cpuScratch(const KernelCall& call) {
  static const OpTable<ScratchRule> kRules{
      {"Attention GroupQueryAttention MultiHeadAttention QAttention", attentionScratch},
      {"BiasGelu DynamicQuantizeMatMul FastGelu", copyOfInput},
      {"Conv ConvInteger FusedConv QLinearConv", conv},
      {"ConvTranspose", convTranspose},
      {"Einsum", einsumScratch},
      {"GRU LSTM RNN", recurrent},
      {"GroupNormalization NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", expandedFunctionScratch},
      {"Hardmax LogSoftmax Softmax", softmaxScratch},
      {"MatMulBnb4 MatMulNBits", quantizedWeightScratch},
      {"MoE QMoE SparseAttention", givenScratch},
  };
  if (const ScratchRule rule = call.node.isBuiltIn() ? kRules.find(call.node.op) : nullptr) return rule(call);
  return hasUnknownKernel(call.node) ? givenScratch(call) : Scratch{};
}

}  // namespace memplan::ort
