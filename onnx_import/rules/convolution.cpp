#include "onnx_import/rule_table.h"
#include "onnx_import/rules/window.h"

namespace memplan {
namespace {

constexpr std::string_view kChannelsAgree = "its input's channels and its weight's must be equal";

Expr windowCount(RuleContext& node, const Window& window, Expr size) {
  const Expr travel = window.padsToSame ? size - 1 : window.travel(size);
  node.require(lessEqual(0, travel), "its kernel must fit in the padded input");
  return floorDiv(travel, window.stride) + 1;
}

/// A weight reads as an image: its "batch" is the number of filters.
Image kernelInput(const RuleContext& node, size_t index, Layout layout) {
  node.shape(index, node.shape(0).size());
  return imageInput(node, index, layout);
}

Image slideFilters(RuleContext& node, Image image, const Image& weight) {
  image.channels = weight.batch;
  const auto windows = windowsOf(node, weight.spatial);
  for (size_t i = 0; i < windows.size(); ++i) image.spatial[i] = windowCount(node, windows[i], image.spatial[i]);
  return image;
}

Dims convolved(RuleContext& node, size_t weightIndex, Layout layout = Layout::ChannelsFirst,
               Layout weightLayout = Layout::ChannelsFirst) {
  const Image image = imageInput(node, 0, layout);
  const Image weight = kernelInput(node, weightIndex, weightLayout);
  node.requireEqual(image.channels, weight.channels * node.positiveAttribute("group", 1), kChannelsAgree);
  return slideFilters(node, image, weight).shape(layout);
}

void conv(RuleContext& node) { node.setOutput(0, node.type(0), convolved(node, 1)); }

/// Its input's channels are not checked: they are padded to a block whose size is not known.
void blockedConv(RuleContext& node) {
  constexpr Layout kLayout = Layout::ChannelsFirst;
  const Image image = imageInput(node, 0, kLayout);
  node.setOutput(0, node.type(0), slideFilters(node, image, kernelInput(node, 1, kLayout)).shape(kLayout));
}

void nhwcConv(RuleContext& node) {
  node.setOutput(0, node.type(0), convolved(node, 1, Layout::ChannelsLast, Layout::ChannelsLast));
}

void nhwcFusedConv(RuleContext& node) { node.setOutput(0, node.type(0), convolved(node, 1, Layout::ChannelsLast)); }

void convInteger(RuleContext& node) { node.setOutput(0, DataType::Int32, convolved(node, 1)); }

void qLinearConv(RuleContext& node) {
  node.setOutput(0, node.type(node.hasInput(7) ? 7 : 0), convolved(node, 3, layoutAttribute(node)));
}

Expr transposedSize(const Window& window, Expr size, int64_t outputPadding) {
  const Expr full = (size - 1) * window.stride + window.extent() + outputPadding;
  // The specification says size * stride, but ONNX Runtime never pads by a negative amount.
  if (window.padsToSame) return minimum(full, size * window.stride);
  return full - window.padBefore - window.padAfter;
}

void transposeConvolve(RuleContext& node, llvm::ArrayRef<Expr> dynamicPads) {
  Image image = imageInput(node, 0, Layout::ChannelsFirst);
  const Image weight = kernelInput(node, 1, Layout::ChannelsFirst);
  node.requireEqual(image.channels, weight.batch, kChannelsAgree);
  image.channels = weight.channels * node.positiveAttribute("group", 1);

  auto windows = windowsOf(node, weight.spatial);
  const size_t rank = windows.size();
  const auto outputPadding = perAxisAttribute(node, "output_padding", rank, 0);
  const auto fixed = node.intsAttribute("output_shape");
  if (!fixed.empty() && fixed.size() < rank) RuleContext::reject("output_shape must cover every spatial axis");
  if (!dynamicPads.empty() && dynamicPads.size() != 2 * rank) RuleContext::reject("it needs two pads for each axis");
  for (size_t i = 0; i < rank; ++i) {
    if (!dynamicPads.empty()) {
      windows[i].padBefore = dynamicPads[i];
      windows[i].padAfter = dynamicPads[rank + i];
    }
    Expr& size = image.spatial[i];
    size = fixed.empty() ? transposedSize(windows[i], size, outputPadding[i]) : fixed[fixed.size() - rank + i];
    node.require(less(0, size), "its padding must leave some output");
  }
  node.setOutput(0, node.type(0), image.shape(Layout::ChannelsFirst));
}

void convTranspose(RuleContext& node) { transposeConvolve(node, {}); }

void convTransposeWithDynamicPads(RuleContext& node) {
  transposeConvolve(node, node.hasInput(2) ? node.integers(2) : Dims());
}

void col2Im(RuleContext& node) {
  const Dims& columns = node.shape(0, 3);
  const Dims spatial = node.integers(1);
  const Dims block = node.integers(2);
  if (spatial.size() != block.size()) RuleContext::reject("its image and block must have one rank");
  const auto windows = windowsOf(node, block);
  Dims counts;
  for (size_t i = 0; i < windows.size(); ++i) counts.push_back(windowCount(node, windows[i], spatial[i]));
  node.requireEqual(columns[2], product(counts), "its columns and the image's blocks must be equal in number");
  const Image image = {columns[0], floorDiv(columns[1], maximum(product(block), 1)), spatial};
  node.setOutput(0, node.type(0), image.shape(Layout::ChannelsFirst));
}

constexpr OperatorRule kConvolutionRules[] = {
    {"Col2Im", col2Im},
    {"Conv", conv},
    {"ConvInteger", convInteger},
    {"ConvTranspose", convTranspose},
    {"DeformConv", conv},
    {"QLinearConv", qLinearConv},
    {"ConvTransposeWithDynamicPads", convTransposeWithDynamicPads, kMicrosoftDomain},
    {"FusedConv", conv, kMicrosoftDomain},
    {"NhwcConv", nhwcConv, kMicrosoftDomain},
    {"NhwcFusedConv", nhwcFusedConv, kMicrosoftDomain},
    {"QLinearConv", qLinearConv, kMicrosoftDomain},
    {"Conv", blockedConv, kBlockedDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> convolutionRules() { return kConvolutionRules; }

}  // namespace memplan
