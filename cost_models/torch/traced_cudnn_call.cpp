#include "cost_models/torch/traced_cudnn_call.h"

#include "core/error.h"

namespace memplan {
namespace {

void requireOfCall(bool condition) {
  if (!condition) throw BadInput("the trace has a call to cuDNN that describes no layer; trace the module again");
}

int64_t countInCall(const Node& call, std::string_view name) {
  const int64_t count = call.integerAttribute(name, 0);
  requireOfCall(count > 0);
  return count;
}

/// `sizes` has the shapes of the input, the filter and the output, one after another.
Convolution tracedConvolution(const Node& call, DataType type, llvm::ArrayRef<Expr> sizes) {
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
          .transposed = call.integerAttribute("transposed", 0) != 0,
          .channelsLast = call.integerAttribute("channels_last", 0) != 0};
}

Recurrence tracedRecurrence(const Node& call, DataType type, llvm::ArrayRef<Expr> sizes) {
  requireOfCall(sizes.size() == 4);
  return {.type = type,
          .gates = countInCall(call, "gates"),
          .steps = sizes[0],
          .batch = sizes[1],
          .inputSize = sizes[2],
          .hiddenSize = sizes[3],
          .directions = countInCall(call, "directions"),
          .layers = countInCall(call, "layers"),
          .trains = call.integerAttribute("trains", 0) != 0};
}

}  // namespace

void replayCudnnCall(const Graph& trace, const Node& call, RunBuilder& builder) {
  const Attribute* typeName = call.attribute("dtype");
  const std::optional<DataType> type = typeName != nullptr ? dataTypeFromName(typeName->text) : std::nullopt;
  const std::optional<Dims>& sizes = trace.tensors[call.outputs.front()].elements;
  const int64_t pass = call.integerAttribute("pass", -1);
  requireOfCall(type && sizes && pass >= 0 && pass <= static_cast<int64_t>(CudnnPass::BackwardWeights));
  const CudnnLayer layer = call.attribute("gates") != nullptr ? CudnnLayer(tracedRecurrence(call, *type, *sizes))
                                                              : tracedConvolution(call, *type, *sizes);
  builder.useCudnn(layer, static_cast<CudnnPass>(pass));
}

}  // namespace memplan
