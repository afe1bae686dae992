#pragma once

#include "onnx_import/rule_context.h"

/// What convolutions and pools share: images of any spatial rank, and the window that slides over them.
namespace memplan {

enum class Layout : uint8_t { ChannelsFirst, ChannelsLast };

struct Image {
  Expr batch;
  Expr channels;
  Dims spatial;

  Dims shape(Layout layout) const;
};

/// Rejects an input without a spatial axis.
Image imageInput(const RuleContext& node, size_t index, Layout layout);
/// From the `channels_last` attribute of ONNX Runtime's own operators.
Layout layoutAttribute(const RuleContext& node);

/// The window along one spatial axis.
struct Window {
  Expr kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr padBefore;
  Expr padAfter;
  bool padsToSame = false;  ///< auto_pad chooses the padding, and the two fields above are 0.

  /// From the first tap to the last.
  Expr extent() const { return (kernel - 1) * dilation + 1; }
  /// How far the window can move over `size`; negative if it does not fit.
  Expr travel(Expr size) const { return size + padBefore + padAfter - extent(); }
};

/// Reads strides, dilations, pads and auto_pad: one window for each size in `kernel`.
std::vector<Window> windowsOf(const RuleContext& node, llvm::ArrayRef<Expr> kernel);

/// A list attribute of `count` entries, none below `least`, which is also their default.
std::vector<int64_t> perAxisAttribute(const RuleContext& node, std::string_view name, size_t count, int64_t least);

}  // namespace memplan
