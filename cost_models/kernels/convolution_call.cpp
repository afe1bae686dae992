#include "cost_models/kernels/convolution_call.h"

#include <bit>

#include "core/byte_size.h"

namespace memplan {
namespace {

constexpr int64_t kVectorBytes = 16;

Expr inMultiplesOf(Expr count, int64_t unit) { return unit * ceilDiv(count, unit); }

Expr spatialSize(const Dims& shape) { return product(llvm::ArrayRef<Expr>(shape).drop_front(2)); }

/// Tiles are 64, 128 or 256 channels wide.
Expr inWholeTiles(Expr channels) {
  constexpr int64_t kWidestTile = 256;
  const int64_t most = channels.bounds().hi;
  return inMultiplesOf(channels, most > kWidestTile / 2 ? kWidestTile : kWidestTile / (most > kWidestTile / 4 ? 2 : 4));
}

/// The input and output channels of one group in the engines' copies. Engines for groups make both one power of two,
/// and those for single channels pad nothing.
std::pair<Expr, Expr> paddedChannels(Expr inputs, Expr outputs, int64_t groups, int64_t vector) {
  if (groups == 1 || !inputs.isConstant() || !outputs.isConstant())
    return {inMultiplesOf(inputs, vector), inMultiplesOf(outputs, vector)};
  const int64_t larger = std::max(inputs.value(), outputs.value());
  const auto both = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(larger, vector))));
  return larger == 1 ? std::pair<Expr, Expr>(1, 1) : std::pair<Expr, Expr>(both, both);
}

}  // namespace

ConvolutionCall callOf(const Convolution& convolution, CudnnPass pass, const WorkspaceTarget& target) {
  constexpr int64_t kSumBytes = 4;
  constexpr int64_t kIndexBytes = 8;
  constexpr int64_t kFixedBytes = 4 * kMiB;
  if (convolution.transposed && pass != CudnnPass::BackwardWeights)
    pass = pass == CudnnPass::Forward ? CudnnPass::BackwardData : CudnnPass::Forward;
  const Dims& x = convolution.transposed ? convolution.output : convolution.input;
  const Dims& y = convolution.transposed ? convolution.input : convolution.output;
  const int64_t groups = convolution.groups;
  const int64_t width = std::max(bitsOf(convolution.type) / 8, 1);
  const int64_t vector = std::max<int64_t>(kVectorBytes / width, 1);
  const Expr inputs = convolution.filter[1];
  const Expr outputs = ceilDiv(convolution.filter[0], groups);
  const Expr taps = spatialSize(convolution.filter);
  const Expr inputPositions = x[0] * spatialSize(x);
  const Expr outputPositions = y[0] * spatialSize(y);
  const auto [paddedInputs, paddedOutputs] = paddedChannels(inputs, outputs, groups, vector);
  const Expr sums = pass == CudnnPass::Forward ? outputPositions * inWholeTiles(groups * outputs)
                    : pass == CudnnPass::BackwardData
                        ? inputPositions * inWholeTiles(groups * inputs)
                        : inWholeTiles(groups * outputs) * inWholeTiles(paddedInputs * taps);

  const auto exactly = [](auto value) { return Interval::of(static_cast<int64_t>(value)); };
  const bool isSurveyed = width == 2 || width == 4;
  return {
      .traits = {exactly(pass), Interval(),
                 target.heuristic == CudnnHeuristic::Either ? Interval() : exactly(target.heuristic),
                 exactly(target.tf32 || width != 4), isSurveyed ? exactly(width) : Interval(),
                 exactly(convolution.channelsLast || target.channelsLast), exactly(x.size() - 2), exactly(groups),
                 inputs.bounds(), outputs.bounds(),
                 equal(floorMod(inputs, vector) + floorMod(outputs, vector), 0).bounds(), taps.bounds(),
                 (taps * (pass == CudnnPass::BackwardData ? outputs : inputs)).bounds(), exactly(convolution.stride),
                 exactly(convolution.dilation), Interval{0, convolution.mayPadUnevenly ? 1 : 0}},
      .input = inputPositions * groups * paddedInputs * width,
      .output = outputPositions * groups * paddedOutputs * width,
      .filter = taps * groups * paddedInputs * paddedOutputs * width,
      .partialSums = sums * std::max(width, kSumBytes),
      .base = kIndexBytes * spatialSize(pass == CudnnPass::BackwardData ? x : y) + kFixedBytes};
}

}  // namespace memplan
