// The operators of a model that ONNX Runtime saved after it laid images out in blocks of channels, for the CPU.
// Its convolutions and pools are with the plain ones.
#include "onnx_import/rule_table.h"
#include "onnx_import/rules/window.h"

namespace memplan {
namespace {

/// The file does not say whether its blocks are of 8 or 16, so this errs high.
constexpr int64_t kChannelsPerBlock = 16;

void reorderInput(RuleContext& node) {
  Image image = imageInput(node, 0, layoutAttribute(node));
  image.channels = kChannelsPerBlock * ceilDiv(image.channels, kChannelsPerBlock);
  node.setOutput(0, node.type(0), image.shape(Layout::ChannelsFirst));
}

void reorderOutput(RuleContext& node) {
  Image image = imageInput(node, 0, Layout::ChannelsFirst);
  image.channels = node.positiveAttribute("channels");
  node.setOutput(0, node.type(0), image.shape(layoutAttribute(node)));
}

void blockedUpsample(RuleContext& node) {
  Dims shape = node.shape(0, 4);
  const std::vector<int64_t> scales = perAxisAttribute(node, "scales", shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * scales[axis];
  node.setOutput(0, node.type(0), shape);
}

constexpr OperatorRule kBlockedRules[] = {
    {"ReorderInput", reorderInput, kBlockedDomain},
    {"ReorderOutput", reorderOutput, kBlockedDomain},
    {"Upsample", blockedUpsample, kBlockedDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> blockedRules() { return kBlockedRules; }

}  // namespace memplan
