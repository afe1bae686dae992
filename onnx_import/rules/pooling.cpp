#include "onnx_import/rule_table.h"
#include "onnx_import/rules/window.h"

namespace memplan {
namespace {

std::vector<Window> poolWindows(const RuleContext& node, const Image& image) {
  if (node.attribute("kernel_shape").integers.empty()) RuleContext::malformed("kernel_shape is empty");
  const auto kernel = perAxisAttribute(node, "kernel_shape", image.spatial.size(), 1);
  return windowsOf(node, Dims(kernel.begin(), kernel.end()));
}

/// Follows ONNX Runtime in two things. It divides toward zero, so a window that overhangs by less than a stride still
/// gives one output. And auto_pad does not allow for dilation.
Expr pooledSize(const Window& window, Expr size, bool ceilMode) {
  if (window.padsToSame) {
    const Expr travel = (ceilDiv(size, window.stride) - 1) * window.stride + window.kernel - window.extent();
    return (ceilMode ? ceilDiv : truncDiv)(travel, window.stride) + 1;
  }
  if (!ceilMode) return truncDiv(window.travel(size), window.stride) + 1;
  // A last window that would start in the padding is dropped.
  const Expr last = ceilDiv(window.travel(size), window.stride);
  const bool alwaysInside = lessEqual(window.padAfter + window.stride, window.extent()) == 1;
  return alwaysInside ? last + 1 : last + less(last * window.stride, size + window.padBefore);
}

Dims pooled(RuleContext& node, Layout layout) {
  Image image = imageInput(node, 0, layout);
  const auto windows = poolWindows(node, image);
  for (size_t i = 0; i < windows.size(); ++i) {
    Expr& size = image.spatial[i];
    node.require(logicalOr(less(0, size), equal(image.batch, 0)), "its input must not be empty");
    size = pooledSize(windows[i], size, node.flag("ceil_mode"));
    node.require(lessEqual(0, size), "its kernel must fit in the padded input");
  }
  return image.shape(layout);
}

void pool(RuleContext& node) { node.setOutput(0, node.type(0), pooled(node, layoutAttribute(node))); }

void maxPool(RuleContext& node) {
  const Dims shape = pooled(node, Layout::ChannelsFirst);
  node.setOutput(0, node.type(0), shape);
  node.setOutput(1, DataType::Int64, shape).range = {0, node.input(0).elementCount() - 1};
}

void nhwcMaxPool(RuleContext& node) { node.setOutput(0, node.type(0), pooled(node, Layout::ChannelsLast)); }

void globalPool(RuleContext& node) {
  const Layout layout = layoutAttribute(node);
  Image image = imageInput(node, 0, layout);
  image.spatial.assign(image.spatial.size(), 1);
  node.setOutput(0, node.type(0), image.shape(layout));
}

void maxUnpool(RuleContext& node) {
  Image image = imageInput(node, 0, Layout::ChannelsFirst);
  const auto windows = poolWindows(node, image);
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i];
    image.spatial[i] = (image.spatial[i] - 1) * window.stride + window.kernel - window.padBefore - window.padAfter;
  }
  node.setOutput(0, node.type(0), node.hasInput(2) ? node.integers(2) : image.shape(Layout::ChannelsFirst));
}

void setRegions(RuleContext& node, Expr height, Expr width) {
  node.setOutput(0, node.type(0), {node.shape(1, 2)[0], node.shape(0, 4)[1], height, width});
}

void maxRoiPool(RuleContext& node) {
  const auto size = perAxisAttribute(node, "pooled_shape", 2, 1);
  setRegions(node, size[0], size[1]);
}

void roiAlign(RuleContext& node) {
  node.requireEqual(node.shape(1, 2)[0], node.shape(2, 1)[0], "its regions and batch indices must be equal in number");
  setRegions(node, node.positiveAttribute("output_height", 1), node.positiveAttribute("output_width", 1));
}

void cropAndResize(RuleContext& node) {
  const Dims size = node.integers(3);
  if (size.size() != 2) RuleContext::reject("its crop size must have two elements");
  setRegions(node, size[0], size[1]);
}

constexpr OperatorRule kPoolingRules[] = {
    {"AveragePool", pool},
    {"GlobalAveragePool", globalPool},
    {"GlobalLpPool", globalPool},
    {"GlobalMaxPool", globalPool},
    {"LpPool", pool},
    {"MaxPool", maxPool},
    {"MaxRoiPool", maxRoiPool},
    {"MaxUnpool", maxUnpool},
    {"RoiAlign", roiAlign},
    {"CropAndResize", cropAndResize, kMicrosoftDomain},
    {"MaxpoolWithMask", pool, kMicrosoftDomain},
    {"NhwcMaxPool", nhwcMaxPool, kMicrosoftDomain},
    {"QLinearAveragePool", pool, kMicrosoftDomain},
    {"QLinearGlobalAveragePool", globalPool, kMicrosoftDomain},
    {"AveragePool", pool, kBlockedDomain},
    {"GlobalAveragePool", globalPool, kBlockedDomain},
    {"GlobalMaxPool", globalPool, kBlockedDomain},
    {"MaxPool", pool, kBlockedDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> poolingRules() { return kPoolingRules; }

}  // namespace memplan
