#pragma once

#include <array>
#include <string_view>

#include "cost_models/kernels/workspace.h"

namespace memplan {

/// What the envelope's table tells calls apart by. Channels are those of one group. `taps` counts the kernel's
/// positions, and `depth` the products in one element of the result; `aligned` channels fill whole vectors.
constexpr std::array<std::string_view, 16> kConvolutionTraits = {
    "pass",   "capability", "heuristic_b", "tf32", "width", "channels_last", "rank",     "groups",
    "inputs", "outputs",    "aligned",     "taps", "depth", "stride",        "dilation", "uneven"};
constexpr size_t kCapabilityTrait = 1;

/// One call to cuDNN, in the terms of the envelope. A transposed convolution is a plain one run backward.
struct ConvolutionCall {
  /// The values that each of kConvolutionTraits may have. The capability is left open.
  std::array<Interval, kConvolutionTraits.size()> traits;

  // Tensor cores want channels last and padded, so their engines copy the operands. These are the copies' bytes.
  Expr input;
  Expr output;
  Expr filter;
  /// The result in float32 and in whole tiles. An engine that splits its sums keeps one or more.
  Expr partialSums;
  /// Index tables and alignment, which any engine may take.
  Expr base;
};

ConvolutionCall callOf(const Convolution& convolution, CudnnPass pass, const WorkspaceTarget& target);

}  // namespace memplan
