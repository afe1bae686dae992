// On CUDA, attention is counted with the memory-efficient kernel wherever every GPU would take that one, and else
// with its full score matrices.
#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {
namespace {

constexpr std::string_view kAttentionCaveat =
    "Attention is counted with the kernels that every GPU has. One with flash attention may need less.";

/// The sizes of one attention, with keys and values spread over all query heads.
struct AttentionSizes {
  Expr batch, heads, queries;
  Expr newKeys;                 ///< Those of this call.
  Expr allKeys;                 ///< The cached ones too.
  Expr queryWidth, valueWidth;  ///< Over all heads.

  Expr scores() const { return batch * heads * queries * allKeys; }
  Expr projections() const { return batch * (queries * queryWidth + newKeys * (queryWidth + valueWidth)); }
  Expr results() const { return batch * queries * valueWidth; }
};

Expr alignedBytes(Expr bytes) { return 256 * ceilDiv(bytes, 256); }
Expr isMultipleOf(Expr size, Expr unit) { return equal(floorMod(size, unit), 0); }
Expr headCount(const KernelCall& call, std::string_view attribute) {
  return std::max<int64_t>(call.node.integerAttribute(attribute, 1), 1);
}

Expr headsSuitEfficientKernel(const KernelCall& call, const AttentionSizes& sizes) {
  if (call.in(0).type == DataType::BFloat16) return 0;
  const auto suits = [&](Expr width) {
    return logicalAnd(isMultipleOf(width, 8 * sizes.heads), lessEqual(width, 1024 * sizes.heads));
  };
  return logicalAnd(suits(sizes.queryWidth), suits(sizes.valueWidth));
}

/// The efficient kernel sums wide heads of 16-bit floats in float32.
Expr accumulatorBytes(const KernelCall& call, const AttentionSizes& sizes) {
  return isHalf(call.in(0).type) ? select(less(128 * sizes.heads, sizes.valueWidth), 4 * sizes.results(), 0) : 0;
}

/// For com.microsoft's Attention and MultiHeadAttention.
Expr takesEfficientKernel(const KernelCall& call, const AttentionSizes& sizes, bool hasBias) {
  constexpr int64_t kShortestInFloat32 = 256;
  const Expr isLong =
      isHalf(call.in(0).type) ? 1 : lessEqual(kShortestInFloat32, maximum(sizes.queries, sizes.newKeys));
  const Expr biasIsAligned = hasBias ? isMultipleOf(sizes.queries, 4 * call.width()) : 1;
  return logicalAnd(headsSuitEfficientKernel(call, sizes), logicalAnd(isLong, biasIsAligned));
}

/// Without fusion, the scores before and after the softmax.
Expr cudaWorkspace(const KernelCall& call, const AttentionSizes& sizes, Expr isEfficient) {
  return call.width() * sizes.projections() +
         select(isEfficient, accumulatorBytes(call, sizes), 2 * alignedBytes(call.width() * sizes.scores()));
}

/// The scores change in place, beside a mask of one head's size.
Scratch cpuWorkspace(int64_t width, const AttentionSizes& sizes) {
  const Expr mask = sizes.batch * sizes.queries * sizes.allKeys;
  return {{width * sizes.projections(), width * mask, width * sizes.scores(), width * sizes.results()}};
}

/// com.microsoft's Attention, which also projects its input.
Scratch projectingAttention(const KernelCall& call) {
  const Expr length = sizeOf(call.in(0), 1);
  const Expr valueWidth = sizeOf(call.out(), 2);
  const AttentionSizes sizes{.batch = sizeOf(call.in(0), 0),
                             .heads = headCount(call, "num_heads"),
                             .queries = length,
                             .newKeys = length,
                             .allKeys = call.has(4) ? length + sizeOf(call.in(4), 3) : length,
                             .queryWidth = floorDiv(sizeOf(call.in(1), 1) - valueWidth, 2),
                             .valueWidth = valueWidth};
  if (call.node.onCpu) return cpuWorkspace(call.width(), sizes);
  const bool isPlain = !call.has(3) && !call.has(4) && call.node.output(1) == kNoTensor;
  const Expr isEfficient = isPlain ? takesEfficientKernel(call, sizes, call.has(5)) : 0;
  return {.bytes = {call.width() * sizes.projections(), cudaWorkspace(call, sizes, isEfficient)},
          .caveat = kAttentionCaveat};
}

/// Its projections are made in 32-bit integers, and go into a buffer that the kernel sizes by its element width twice.
Scratch quantizedAttention(const KernelCall& call) {
  constexpr size_t kPast = 8;
  const Expr length = sizeOf(call.in(0), 1);
  const Expr hidden = sizeOf(call.out(), 2);
  const AttentionSizes sizes{.batch = sizeOf(call.in(0), 0),
                             .heads = headCount(call, "num_heads"),
                             .queries = length,
                             .newKeys = length,
                             .allKeys = call.has(kPast) ? length + sizeOf(call.in(kPast), 3) : length,
                             .queryWidth = hidden,
                             .valueWidth = hidden};
  const int64_t width = bitsOf(call.out().type) / 8;
  if (call.node.onCpu) return cpuWorkspace(width, sizes);
  return {{width * width * sizes.projections(), 4 * sizes.projections(),
           width * sizes.projections() + 2 * alignedBytes(width * sizes.scores())}};
}

/// Without fusion, the tokens are padded again to the shape of their offsets.
Scratch packedAttention(const KernelCall& call) {
  const bool projects = call.node.is("PackedAttention");
  const WorkValue& offsets = call.in(projects ? 3 : 4);
  const Expr length = sizeOf(offsets, 1);
  const Expr valueWidth = sizeOf(call.out(), 1);
  const Expr ownQueryWidth = call.in(0).rank() == 2 ? sizeOf(call.in(0), 1) : valueWidth;
  const AttentionSizes sizes{.batch = sizeOf(offsets, 0),
                             .heads = headCount(call, "num_heads"),
                             .queries = length,
                             .newKeys = length,
                             .allKeys = length,
                             .queryWidth = projects ? floorDiv(sizeOf(call.in(1), 1) - valueWidth, 2) : ownQueryWidth,
                             .valueWidth = valueWidth};
  const Expr projected = projects ? call.width() * sizeOf(call.in(0), 0) * sizeOf(call.in(1), 1) : 0;
  return {.bytes = {projected, cudaWorkspace(call, sizes, 0) + accumulatorBytes(call, sizes)},
          .caveat = "Packed attention counts its full score matrices, which a fused kernel does without."};
}

Scratch multiHeadAttention(const KernelCall& call) {
  const Expr queries = sizeOf(call.in(0), 1);
  const Expr newKeys = call.has(1) ? sizeOf(call.in(1), call.in(1).rank() == 4 ? 2 : 1) : queries;
  const Expr valueWidth = sizeOf(call.out(), 2);
  const AttentionSizes sizes{.batch = sizeOf(call.in(0), 0),
                             .heads = headCount(call, "num_heads"),
                             .queries = queries,
                             .newKeys = newKeys,
                             .allKeys = call.has(6) ? newKeys + sizeOf(call.in(6), 2) : newKeys,
                             .queryWidth = call.in(0).rank() == 3 ? sizeOf(call.in(0), 2) : valueWidth,
                             .valueWidth = valueWidth};
  if (call.node.onCpu) return cpuWorkspace(call.width(), sizes);
  const bool isPlain = !call.has(4) && !call.has(8) && !call.has(9) && call.node.output(3) == kNoTensor;
  const Expr isEfficient = isPlain ? takesEfficientKernel(call, sizes, call.has(5)) : 0;
  return {.bytes = {cudaWorkspace(call, sizes, isEfficient)}, .caveat = kAttentionCaveat};
}

Scratch groupQueryAttention(const KernelCall& call) {
  const Expr queries = sizeOf(call.in(0), 1);
  const Expr width = sizeOf(call.out(), 2);
  const AttentionSizes sizes{.batch = sizeOf(call.in(0), 0),
                             .heads = headCount(call, "num_heads"),
                             .queries = queries,
                             .newKeys = queries,
                             .allKeys = maximum(sizeOf(call.out(1), 2), queries),
                             .queryWidth = width,
                             .valueWidth = width};
  const Expr projections = call.in(0).bytes() + call.in(1).bytes() + call.in(2).bytes();
  if (call.node.onCpu) return {{2 * projections, 4 * sizes.scores()}};
  const bool isPlain = !call.has(10) && !call.has(11) && call.node.integerAttribute("smooth_softmax", -1) != 1;
  const Expr isEfficient = isPlain ? headsSuitEfficientKernel(call, sizes) : 0;
  const bool sharesKeys = sizes.heads != headCount(call, "kv_num_heads");
  const Expr spread = sharesKeys ? call.width() * sizes.batch * sizes.allKeys * width : 0;
  const bool unpacks = !call.has(1) || call.node.integerAttribute("do_rotary", 0) != 0;
  return {.bytes = {12 * sizes.batch, spread, spread, accumulatorBytes(call, sizes), unpacks ? projections : 0,
                    select(isEfficient, 0, 2 * (call.out().bytes() + alignedBytes(4 * sizes.scores())))},
          .releaseOrder = {5, 0, 4, 3, 2, 1},
          .caveat = kAttentionCaveat};
}

/// Without fusion, its scores are float32 whatever the inputs are.
Scratch standardAttention(const KernelCall& call) {
  const bool hasHeadAxis = call.in(0).rank() == 4;
  const int64_t lengthAxis = hasHeadAxis ? 2 : 1;
  const Expr heads = hasHeadAxis ? sizeOf(call.in(0), 1) : headCount(call, "q_num_heads");
  const Expr keyHeads = hasHeadAxis ? sizeOf(call.in(1), 1) : headCount(call, "kv_num_heads");
  const Expr newKeys = sizeOf(call.in(1), lengthAxis);
  const AttentionSizes sizes{.batch = sizeOf(call.in(0), 0),
                             .heads = heads,
                             .queries = sizeOf(call.in(0), lengthAxis),
                             .newKeys = newKeys,
                             .allKeys = call.has(4) ? newKeys + sizeOf(call.in(4), 2) : newKeys,
                             .queryWidth = sizeOf(call.in(0), -1) * (hasHeadAxis ? heads : 1),
                             .valueWidth = sizeOf(call.out(), -1) * (hasHeadAxis ? heads : 1)};
  const Expr mask = call.width() * countOf(call.in(3));
  if (call.node.onCpu) return {{mask, 4 * sizes.scores(), call.out().bytes()}};

  const Expr sharesKeys = logicalNot(equal(heads, keyHeads));
  const Expr hasOneWidth = equal(sizes.queryWidth, sizes.valueWidth);
  const bool mayBeEfficient = call.graph.options().minorVersion >= 30 && call.node.output(3) == kNoTensor;
  Expr isEfficient = mayBeEfficient ? headsSuitEfficientKernel(call, sizes) : 0;
  isEfficient = logicalAnd(isEfficient, select(sharesKeys, isHalf(call.in(0).type) ? hasOneWidth : 0, 1));
  if (call.has(4)) isEfficient = logicalAnd(isEfficient, hasOneWidth);
  if (call.has(3)) isEfficient = logicalAnd(isEfficient, isMultipleOf(sizes.allKeys, 4));
  // Each kernel has its own order of the axes, and transposes what comes in the other.
  const Expr transposes = hasHeadAxis ? isEfficient : logicalNot(isEfficient);
  const Expr keysAndValues = call.in(1).bytes() + call.in(2).bytes();
  const Expr spread =
      select(logicalAnd(isEfficient, sharesKeys), call.width() * sizes.batch * sizes.allKeys * sizes.queryWidth, 0);
  return {.bytes = {select(transposes, call.in(0).bytes(), 0), select(transposes, call.out().bytes(), 0),
                    call.has(4) ? keysAndValues : (hasHeadAxis ? 0 : select(transposes, keysAndValues, 0)), spread,
                    spread, call.in(3).type == DataType::Bool ? mask : 0,
                    select(isEfficient, accumulatorBytes(call, sizes), 2 * alignedBytes(4 * sizes.scores()))},
          .caveat = kAttentionCaveat};
}

}  // namespace

Scratch attentionScratch(const KernelCall& call) {
  if (call.node.is("GroupQueryAttention")) return groupQueryAttention(call);
  if (call.node.is("MultiHeadAttention")) return multiHeadAttention(call);
  if (call.node.is("QAttention")) return quantizedAttention(call);
  if (call.node.isAny({"PackedAttention", "PackedMultiHeadAttention"})) return packedAttention(call);
  return call.node.domain.empty() ? standardAttention(call) : projectingAttention(call);
}

}  // namespace memplan::ort
