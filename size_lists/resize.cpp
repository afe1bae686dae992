#include "size_lists/resize.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr int64_t kLongestEdge = int64_t{1} << 20;

int64_t truncatedSide(double side) { return static_cast<int64_t>(std::min<double>(side, limits::kDimension)); }

/// The new short and long side. The order of the operations is the original's, since it decides the last pixel.
std::pair<int64_t, int64_t> resizeEdges(double shortSide, double longSide, double shortest, double longest) {
  const bool limited = longest > 0 && longSide / shortSide * shortest > longest;
  const double target = limited ? longest * shortSide / longSide : shortest;
  const double rounded = std::nearbyint(target);  // Halves go to even.
  return {truncatedSide(rounded), truncatedSide(rounded == shortSide ? longSide : target * longSide / shortSide)};
}

}  // namespace

ResizeRule ResizeRule::parse(std::string_view text) {
  const auto unreadable = [&] {
    return BadInput(
        fmt::format("--resize: cannot read {}; write shortest=S, shortest=S,longest=L, height=H,width=W or "
                    "max_height=H,max_width=W",
                    quote(text)));
  };
  std::map<std::string, int64_t> values;
  for (const std::string_view piece : split(text, ',')) {
    const std::vector<std::string_view> sides = split(piece, '=');
    if (sides.size() != 2) throw unreadable();
    std::string key = lowercase(sides[0]);
    if (key == "shortest_edge" || key == "longest_edge") key.erase(key.find('_'));
    const int64_t value = parseInteger(sides[1], "--resize");
    if (value < 1 || value > kLongestEdge)
      throw BadInput(fmt::format("--resize: {} is out of range; use 1 to {}", quote(piece), kLongestEdge));
    if (!values.emplace(key, value).second) throw unreadable();
  }
  const auto are = [&](const char* a, const char* b) {
    return values.size() == 2 && values.contains(a) && values.contains(b);
  };
  if (values.size() == 1 && values.contains("shortest")) return {Kind::Edges, values["shortest"], 0};
  if (are("shortest", "longest")) return {Kind::Edges, values["shortest"], values["longest"]};
  if (are("height", "width")) return {Kind::Exact, values["height"], values["width"]};
  if (are("max_height", "max_width")) return {Kind::Within, values["max_height"], values["max_width"]};
  throw unreadable();
}

std::pair<int64_t, int64_t> ResizeRule::apply(int64_t height, int64_t width) const {
  if (kind == Kind::Exact) return {first, second};
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  if (kind == Kind::Within) {
    const double scale = std::min(real(first) / real(height), real(second) / real(width));
    return {truncatedSide(real(height) * scale), truncatedSide(real(width) * scale)};
  }
  const auto [shortSide, longSide] =
      resizeEdges(real(std::min(height, width)), real(std::max(height, width)), real(first), real(second));
  return width < height ? std::pair(longSide, shortSide) : std::pair(shortSide, longSide);
}

std::optional<std::pair<int64_t, int64_t>> ResizeRule::largest() const {
  if (kind != Kind::Edges) return std::pair(first, second);
  return second > 0 ? std::optional(std::pair(second, second)) : std::nullopt;
}

void resizeAll(SizeList& list, const ResizeRule& rule) {
  if (!list.isImages) throw BadInput("--resize applies to images, but --sizes lists lengths; leave it out");
  for (Sample& sample : list.samples) {
    const auto [height, width] = rule.apply(sample.height, sample.width);
    if (height == 0 || width == 0) {
      list.skipped.push_back({list.describe(sample), fmt::format("--resize turns {}x{} into {}x{}", sample.height,
                                                                 sample.width, height, width)});
    }
    sample.height = height;
    sample.width = width;
  }
  std::erase_if(list.samples, [](const Sample& sample) { return sample.height == 0 || sample.width == 0; });
  if (list.samples.empty()) throw BadInput("--resize leaves every image with a side of 0; use larger edges");
}

}  // namespace memplan
