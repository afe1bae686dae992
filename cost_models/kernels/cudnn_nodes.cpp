#include "cost_models/kernels/cudnn_nodes.h"

#include "cost_models/op_table.h"

namespace memplan {
namespace {

int64_t listedFor(const Node& node, std::string_view attribute, size_t index, int64_t fallback) {
  const Attribute* list = node.attribute(attribute);
  return list != nullptr && index < list->integers.size() ? list->integers[index] : fallback;
}

/// The sizes are asked as well as the attributes, since a runtime may have merged a Pad into the node.
bool mayPadAxisUnevenly(const Node& node, const Convolution& convolution, size_t axis) {
  const int64_t stride = listedFor(node, "strides", axis, 1);
  const Expr reach = listedFor(node, "dilations", axis, 1) * (convolution.filter[2 + axis] - 1);
  const Attribute* automatic = node.attribute("auto_pad");
  if (automatic != nullptr && automatic->text.starts_with("SAME"))
    return reach != 0 && (stride > 1 || floorMod(reach, 2) != 0);
  const int64_t before = listedFor(node, "pads", axis, 0);
  return before != listedFor(node, "pads", convolution.input.size() - 2 + axis, 0) ||
         convolution.output[2 + axis] != floorDiv(convolution.input[2 + axis] + 2 * before - reach - 1, stride) + 1;
}

Convolution convolutionOfNode(const Node& node, DataType type, llvm::function_ref<Dims(TensorId)> shapeOf) {
  Convolution convolution{.type = type,
                          .input = shapeOf(node.input(0)),
                          .filter = shapeOf(node.input(1)),
                          .output = shapeOf(node.outputs.front()),
                          .groups = node.integerAttribute("group", 1),
                          .transposed = node.op.starts_with("ConvTranspose"),
                          .channelsLast = node.op.starts_with("Nhwc")};
  const auto moveChannelsSecond = [](Dims& shape) { std::rotate(shape.begin() + 1, shape.end() - 1, shape.end()); };
  if (convolution.channelsLast) {
    moveChannelsSecond(convolution.input);
    moveChannelsSecond(convolution.output);
  }
  if (node.op == "NhwcConv") moveChannelsSecond(convolution.filter);
  for (size_t axis = 0; axis + 2 < convolution.input.size(); ++axis) {
    convolution.stride = std::max(convolution.stride, listedFor(node, "strides", axis, 1));
    convolution.dilation = std::max(convolution.dilation, listedFor(node, "dilations", axis, 1));
    convolution.mayPadUnevenly |= !convolution.transposed && mayPadAxisUnevenly(node, convolution, axis);
  }
  return convolution;
}

}  // namespace

std::optional<CudnnLayer> cudnnLayerOf(const Node& node, DataType type, llvm::function_ref<Dims(TensorId)> shapeOf) {
  static const OpTable<bool> kIsConvolution{{"Conv ConvTranspose", true}};
  static const OpTable<bool> kIsContribConvolution{
      {"ConvTransposeWithDynamicPads FusedConv NhwcConv NhwcFusedConv", true}};
  static const OpTable<int64_t> kGates{{"LSTM", 4}, {"GRU", 3}, {"RNN", 1}};

  const bool isStandard = node.domain.empty();
  if (isStandard ? kIsConvolution.find(node.op)
                 : node.domain == "com.microsoft" && kIsContribConvolution.find(node.op)) {
    if (node.outputs.empty() || node.outputs.front() == kNoTensor) return std::nullopt;
    return convolutionOfNode(node, type, shapeOf);
  }
  const int64_t gates = isStandard ? kGates.find(node.op) : 0;
  if (gates == 0) return std::nullopt;
  const Dims input = shapeOf(node.input(0));
  const bool batchFirst = node.integerAttribute("layout", 0) != 0;
  const Attribute* direction = node.attribute("direction");
  return Recurrence{.type = type,
                    .gates = gates,
                    .steps = input[batchFirst ? 1 : 0],
                    .batch = input[batchFirst ? 0 : 1],
                    .inputSize = input[2],
                    .hiddenSize = shapeOf(node.input(2)).back(),
                    .directions = direction != nullptr && direction->text == "bidirectional" ? 2 : 1};
}

}  // namespace memplan
