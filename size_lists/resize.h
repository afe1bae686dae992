#pragma once

#include <utility>

#include "size_lists/size_list.h"

namespace memplan {

/// The `size` of a Hugging Face image processor of the DETR family, with its rounding.
struct ResizeRule {
  enum class Kind : uint8_t {
    Edges,   ///< `first` is the shortest edge, and `second` the longest, or 0 for no limit.
    Exact,   ///< Height and width.
    Within,  ///< The greatest height and width; the aspect ratio is kept.
  };
  Kind kind = Kind::Edges;
  int64_t first = 0;
  int64_t second = 0;

  /// "shortest=800,longest=1333", "shortest=256", "height=H,width=W" or "max_height=H,max_width=W". Throws BadInput.
  static ResizeRule parse(std::string_view text);
  /// The new height and width. A side can come out as 0, and above the longest edge.
  std::pair<int64_t, int64_t> apply(int64_t height, int64_t width) const;
  /// The greatest height and width that it aims at. Empty where it has no longest edge.
  std::optional<std::pair<int64_t, int64_t>> largest() const;
};

/// Images that lose a side altogether move to SizeList::skipped. Throws BadInput for a list of lengths.
void resizeAll(SizeList& list, const ResizeRule& rule);

}  // namespace memplan
