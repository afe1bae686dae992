#include "cost_models/torch/traced_cudnn_call.h"

#include "core/error.h"

namespace memplan {
namespace {

void requireOfCall(bool condition) {
  if (!condition) throw BadInput("the trace has a call to cuDNN that describes no layer; trace the module again");
}

int64_t factOf(const TracedCudnnCall& call, const char* name) {
  const auto found = call.facts.find(name);
  return found != call.facts.end() ? found->second : 0;
}

int64_t countInCall(const TracedCudnnCall& call, const char* name) {
  const int64_t count = factOf(call, name);
  requireOfCall(count > 0);
  return count;
}

/// `sizes` has the shapes of the input, the filter and the output, one after another.
Convolution tracedConvolution(const TracedCudnnCall& call, DataType type, llvm::ArrayRef<Expr> sizes) {
  const size_t rank = sizes.size() / 3;
  requireOfCall(rank >= 3 && sizes.size() == 3 * rank);
  const auto shape = [&](size_t index) {
    return Dims(sizes.begin() + index * rank, sizes.begin() + (index + 1) * rank);
  };
  return {.type = type,
          .input = shape(0),
          .filter = shape(1),
          .output = shape(2),
          .groups = countInCall(call, "groups"),
          .stride = countInCall(call, "stride"),
          .dilation = countInCall(call, "dilation"),
          .transposed = factOf(call, "transposed") != 0,
          .channelsLast = factOf(call, "channels_last") != 0};
}

Recurrence tracedRecurrence(const TracedCudnnCall& call, DataType type, llvm::ArrayRef<Expr> sizes) {
  requireOfCall(sizes.size() == 4);
  return {.type = type,
          .gates = countInCall(call, "gates"),
          .steps = sizes[0],
          .batch = sizes[1],
          .inputSize = sizes[2],
          .hiddenSize = sizes[3],
          .directions = countInCall(call, "directions"),
          .layers = countInCall(call, "layers"),
          .trains = factOf(call, "trains") != 0};
}

}  // namespace

void replayCudnnCall(const TracedCudnnCall& call, llvm::ArrayRef<Expr> formulas, Expr guard, RunBuilder& builder) {
  Dims sizes;
  for (const uint32_t size : call.sizes) sizes.push_back(maximum(formulas[size], 0));
  const int64_t pass = factOf(call, "pass");
  requireOfCall(pass <= static_cast<int64_t>(CudnnPass::BackwardWeights));
  const CudnnLayer layer = call.facts.contains("gates") ? CudnnLayer(tracedRecurrence(call, call.type, sizes))
                                                        : tracedConvolution(call, call.type, sizes);
  builder.useCudnn(layer, static_cast<CudnnPass>(pass), guard);
}

}  // namespace memplan
