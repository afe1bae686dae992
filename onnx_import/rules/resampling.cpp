#include <numeric>

#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

Expr toFloat(Expr size) { return intToFloat(size, Precision::Single); }

/// In float32, as ONNX Runtime computes it: 10 * 0.7f is 7, though 0.7f is below 0.7.
Expr timesScale(Expr size, Expr scale) { return floatBinary(Op::FloatMul, toFloat(size), scale, Precision::Single); }

Expr scaled(Expr size, Expr scale) {
  // Whole scales stay integer arithmetic at any range; float32 is exact for sides up to 2^24.
  const double factor = floatValue(scale).value_or(0);
  if (factor >= 1 && factor <= 0x1p24 && factor == static_cast<int>(factor) && !size.bounds().isFinite()) {
    return size * static_cast<int64_t>(factor);
  }
  return factor == 1 ? size : floatToInt(timesScale(size, scale));
}

std::vector<size_t> resizedAxes(const RuleContext& node, size_t count) {
  const size_t rank = node.shape(0).size();
  std::vector<size_t> axes;
  for (const int64_t axis : node.intsAttribute("axes")) axes.push_back(node.axis(axis, rank));
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (axes.size() != count) RuleContext::reject("it needs one scale or size for each axis");
  return axes;
}

void resizeByScales(RuleContext& node, const Dims& scales) {
  Dims shape = node.shape(0);
  const auto axes = resizedAxes(node, scales.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    node.require(floatLess(floatConstant(0), scales[i]), "its scales must be positive");
    shape[axes[i]] = scaled(shape[axes[i]], scales[i]);
  }
  node.setOutput(0, node.type(0), shape);
}

void resizeByScalesInput(RuleContext& node, size_t index) {
  if (node.type(index) != DataType::Float32) RuleContext::malformed("its scales must be float32");
  if (const auto& scales = node.floats(index)) return resizeByScales(node, *scales);
  Dims shape = node.shape(0);
  const auto count = node.input(index).elementCount().constant();
  for (const size_t axis : resizedAxes(node, count.value_or(shape.size()))) shape[axis] = node.dataDependent(0, {});
  node.setOutput(0, node.type(0), shape);
}

/// One scale for all axes: the largest that stays within `sizes`, or the smallest that covers them.
void keepAspectRatio(Dims& sizes, llvm::ArrayRef<Expr> original, Op choose) {
  std::optional<Expr> scale;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr own = floatBinary(Op::FloatDiv, toFloat(sizes[i]), toFloat(maximum(original[i], 1)), Precision::Single);
    scale = scale ? floatBinary(choose, *scale, own, Precision::Single) : own;
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    // Halves round up here, whereas FloatRound takes them to the even neighbour.
    const Expr exact = timesScale(original[i], *scale);
    sizes[i] = floatToInt(floatBinary(Op::FloatAdd, exact, floatConstant(0.5), Precision::Double));
  }
}

void resizeToSizes(RuleContext& node, Dims sizes) {
  Dims shape = node.shape(0);
  const auto axes = resizedAxes(node, sizes.size());
  Dims original;
  for (size_t i = 0; i < axes.size(); ++i) {
    original.push_back(shape[axes[i]]);
    node.require(logicalOr(less(0, original[i]), equal(sizes[i], 0)), "an empty axis must stay empty");
  }
  const std::string policy = node.textAttribute("keep_aspect_ratio_policy", "stretch");
  if (policy != "stretch") keepAspectRatio(sizes, original, policy == "not_larger" ? Op::FloatMin : Op::FloatMax);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (policy == "stretch")
      node.require(logicalOr(less(0, sizes[i]), equal(original[i], 0)), "its sizes must be positive");
    shape[axes[i]] = sizes[i];
  }
  node.setOutput(0, node.type(0), shape);
}

/// The specification lets the region of interest shrink the output; ONNX Runtime does not.
void resize(RuleContext& node) {
  if (node.opset() < 11) return resizeByScalesInput(node, 1);
  if (node.hasInput(3) && node.input(3).elementCount() != 0) return resizeToSizes(node, node.integers(3));
  resizeByScalesInput(node, 2);
}

void upsample(RuleContext& node) {
  if (node.hasInput(1)) return resizeByScalesInput(node, 1);
  Dims scales;
  for (const double scale : node.attribute("scales").reals) scales.push_back(floatConstant(scale));
  resizeByScales(node, scales);
}

void gridSample(RuleContext& node) {
  const Dims& input = node.shape(0, 3, limits::kRank);
  const Dims& grid = node.shape(1, input.size());
  node.requireEqual(grid.back(), static_cast<int64_t>(input.size()) - 2,
                    "its grid's coordinates and its spatial axes must be equal in number");
  Dims shape = {node.requireEqual(input[0], grid[0], "its input's batch and its grid's must be equal"), input[1]};
  shape.append(grid.begin() + 1, grid.end() - 1);
  node.setOutput(0, node.type(0), shape);
}

void affineGrid(RuleContext& node) {
  Dims shape = node.integers(1);
  if (shape.size() != 4 && shape.size() != 5) RuleContext::reject("its size must have four or five elements");
  shape.erase(shape.begin() + 1);
  shape.push_back(static_cast<int64_t>(shape.size()) - 1);
  node.setOutput(0, node.type(0), shape);
}

void centerCropPad(RuleContext& node) {
  Dims shape = node.shape(0);
  const Dims sizes = node.integers(1);
  const auto axes = resizedAxes(node, sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  node.setOutput(0, node.type(0), shape);
}

/// Only the file being decoded knows its size.
void imageDecoder(RuleContext& node) {
  const Expr height = node.dataDependent(0, {});
  const Expr width = node.dataDependent(0, {});
  node.setOutput(0, DataType::UInt8, {height, width, node.textAttribute("pixel_format", "") == "Grayscale" ? 1 : 3});
}

constexpr OperatorRule kResamplingRules[] = {
    {"AffineGrid", affineGrid},
    {"CenterCropPad", centerCropPad},
    {"GridSample", gridSample},
    {"ImageDecoder", imageDecoder},
    {"Resize", resize},
    {"Upsample", upsample},
    {"GridSample", gridSample, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> resamplingRules() { return kResamplingRules; }

}  // namespace memplan
