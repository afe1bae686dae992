#include "onnx_import/rules/window.h"

#include <fmt/core.h>

#include "core/limits.h"
#include "core/text.h"

namespace memplan {

Dims Image::shape(Layout layout) const {
  Dims dims = {batch};
  dims.append(spatial);
  dims.insert(layout == Layout::ChannelsFirst ? dims.begin() + 1 : dims.end(), channels);
  return dims;
}

Image imageInput(const RuleContext& node, size_t index, Layout layout) {
  const Dims& dims = node.shape(index, 3, limits::kRank);
  if (layout == Layout::ChannelsFirst) return {dims[0], dims[1], Dims(dims.begin() + 2, dims.end())};
  return {dims[0], dims.back(), Dims(dims.begin() + 1, dims.end() - 1)};
}

Layout layoutAttribute(const RuleContext& node) {
  return node.flag("channels_last") ? Layout::ChannelsLast : Layout::ChannelsFirst;
}

std::vector<int64_t> perAxisAttribute(const RuleContext& node, std::string_view name, size_t count, int64_t least) {
  std::vector<int64_t> values = node.intsAttribute(name);
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) {
    RuleContext::reject(fmt::format("attribute {} must have {} entries, not {}", quote(name), count, values.size()));
  }
  if (llvm::any_of(values, [&](int64_t value) { return value < least; })) {
    RuleContext::malformed(fmt::format("attribute {} has an entry below {}", quote(name), least));
  }
  return values;
}

std::vector<Window> windowsOf(const RuleContext& node, llvm::ArrayRef<Expr> kernel) {
  const size_t rank = kernel.size();
  const std::string autoPad = node.textAttribute("auto_pad", "");
  const bool padsToSame = autoPad == "SAME_UPPER" || autoPad == "SAME_LOWER";
  const bool padsGiven = autoPad.empty() || autoPad == "NOTSET";
  if (!padsToSame && !padsGiven && autoPad != "VALID") RuleContext::malformed("auto_pad cannot be " + quote(autoPad));

  const auto strides = perAxisAttribute(node, "strides", rank, 1);
  const auto dilations = perAxisAttribute(node, "dilations", rank, 1);
  const auto pads = padsGiven ? perAxisAttribute(node, "pads", 2 * rank, 0) : std::vector<int64_t>(2 * rank);
  std::vector<Window> windows;
  windows.reserve(rank);
  for (size_t i = 0; i < rank; ++i) {
    windows.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], padsToSame});
  }
  return windows;
}

}  // namespace memplan
