// A bound on the work space of MoE and QMoE on CUDA. Each token has a row for each expert that it goes to.
#include "core/byte_size.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {
namespace {

/// The kernel times its tactics once for each power of two of tokens, up to this many.
constexpr int64_t kMostTimedTokens = 8192;
/// Routing tables: one for a run, and one for each of the routings that are timed.
constexpr int64_t kRoutingBytesPerRow = 32;
constexpr int64_t kTimedRoutingBytesPerRow = 256;
/// Offsets and descriptors, which are largest from compute capability 9.0 on.
constexpr int64_t kTableBytesPerExpert = 4 * kKiB;
constexpr int64_t kFixedTableBytes = 64 * kKiB;
/// Quantised products are summed in two parts, in float32.
constexpr int64_t kPartialSumBytes = 8;

struct ExpertSizes {
  Expr experts, hidden;
  Expr raised;       ///< The width after the first product, the gate included.
  Expr inner;        ///< The width before the second.
  Expr firstBytes;   ///< The weights of the first product.
  Expr joinedBytes;  ///< The same where the gate's come apart, and the kernel joins them in a copy; else 0.
  Expr scaleBytes;
};

/// From the numbers of elements, since versions differ in the order of the weights' axes.
ExpertSizes expertSizes(const KernelCall& call) {
  const bool isQuantized = call.node.is("QMoE");
  const size_t first = 2;
  const size_t second = isQuantized ? 5 : 4;
  const size_t gate = isQuantized ? 8 : 6;
  const int64_t perElement =
      isQuantized ? 8 / std::clamp<int64_t>(call.node.integerAttribute("expert_weight_bits", 4), 1, 8) : 1;
  ExpertSizes sizes{.experts = sizeOf(call.in(first), 0), .hidden = sizeOf(call.in(0), -1)};
  const auto widthOf = [&](Expr count) {
    return ceilDiv(count * perElement, maximum(sizes.experts * sizes.hidden, 1));
  };
  sizes.raised = widthOf(countOf(call.in(first)) + countOf(call.in(gate)));
  sizes.inner = widthOf(countOf(call.in(second)));
  sizes.firstBytes = call.in(first).bytes() + call.in(gate).bytes();
  if (call.has(gate)) sizes.joinedBytes = sizes.firstBytes;
  if (isQuantized)
    sizes.scaleBytes = call.in(first + 1).bytes() + call.in(second + 1).bytes() + call.in(gate + 1).bytes();
  return sizes;
}

}  // namespace

Scratch expertScratch(const KernelCall& call) {
  // Weights in 4-bit or 8-bit floats are unpacked and kept in ways that depend on the card.
  if (call.node.textAttribute("quant_type", "int") != "int") return givenScratch(call);
  const ExpertSizes sizes = expertSizes(call);
  const Expr tokens = floorDiv(countOf(call.in(0)), maximum(sizes.hidden, 1));
  const int64_t rowsPerToken = std::max<int64_t>(call.node.integerAttribute("k", 1), 1);
  const Expr rowBytes = call.width() * (2 * sizes.hidden + sizes.raised + sizes.inner);
  const Expr choiceBytes = 8 * sizes.experts;
  const Expr partialSums = call.node.is("QMoE") ? kPartialSumBytes * sizes.raised : 0;

  const Expr running =
      tokens * (rowsPerToken * (rowBytes + partialSums + kRoutingBytesPerRow) + choiceBytes) + sizes.joinedBytes;
  // It times the products on weights and biases of its own.
  const Expr timing =
      minimum(2 * tokens, kMostTimedTokens) * (rowsPerToken * (rowBytes + kTimedRoutingBytesPerRow) + choiceBytes) +
      sizes.firstBytes + call.width() * sizes.experts * maximum(sizes.raised, sizes.hidden);
  const Expr tables = kTableBytesPerExpert * sizes.experts + kFixedTableBytes + 2 * sizes.scaleBytes;
  return {.bytes = {maximum(running, timing) + tables},
          .caveat = "Fused experts count the most work space that their kernel takes, in a run or to time itself."};
}

}  // namespace memplan::ort
