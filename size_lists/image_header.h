#pragma once

#include <cstdint>
#include <istream>
#include <optional>

namespace memplan {

struct ImageHeader {
  int64_t height = 0;  ///< As stored.
  int64_t width = 0;
  bool turned = false;  ///< Its EXIF orientation swaps the two.
};

/// Reads JPEG, PNG, WebP, GIF, BMP or TIFF, known by content, without decoding any pixels.
/// Empty for another kind of file. Throws BadInput, with the cause alone, for a broken header.
std::optional<ImageHeader> readImageHeader(std::istream& file);

}  // namespace memplan
