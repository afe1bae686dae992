#include "size_lists/image_header.h"

#include <string>

#include "core/error.h"

namespace memplan {
namespace {

using namespace std::string_view_literals;

constexpr int kMostSegments = 100'000;

/// Reads at offsets from `base`, in one byte order. Throws BadInput past the end.
struct ImageBytes {
  std::istream& file;
  int64_t base = 0;
  bool bigEndian = false;

  std::string text(int64_t offset, size_t count) const {
    std::string bytes(count, '\0');
    file.clear();
    file.seekg(base + offset).read(bytes.data(), static_cast<std::streamsize>(count));
    bytes.resize(file.gcount());
    return bytes;
  }

  int64_t number(int64_t offset, size_t count) const {
    const std::string bytes = text(offset, count);
    if (bytes.size() < count) throw BadInput("its header is cut short");
    int64_t value = 0;
    for (size_t i = 0; i < count; ++i) value = value << 8 | static_cast<uint8_t>(bytes[bigEndian ? i : count - 1 - i]);
    return value;
  }
};

/// The first directory of a TIFF file, which is also the form of EXIF data.
ImageHeader readTiffDirectory(std::istream& file, int64_t base) {
  constexpr int kWidthTag = 0x100, kHeightTag = 0x101, kOrientationTag = 0x112, kShortType = 3;
  ImageBytes bytes{file, base};
  bytes.bigEndian = bytes.text(0, 2) == "MM";
  const int64_t directory = bytes.number(4, 4);
  ImageHeader header;
  for (int64_t i = 0, count = bytes.number(directory, 2); i < count; ++i) {
    const int64_t entry = directory + 2 + 12 * i;
    const int64_t tag = bytes.number(entry, 2);
    if (tag != kWidthTag && tag != kHeightTag && tag != kOrientationTag) continue;
    const int64_t value = bytes.number(entry + 8, bytes.number(entry + 2, 2) == kShortType ? 2 : 4);
    if (tag == kWidthTag) header.width = value;
    if (tag == kHeightTag) header.height = value;
    if (tag == kOrientationTag) header.turned = value >= 5 && value <= 8;
  }
  return header;
}

bool exifTurns(const ImageBytes& bytes, int64_t offset) {
  try {
    return readTiffDirectory(bytes.file, offset + (bytes.text(offset, 4) == "Exif" ? 6 : 0)).turned;
  } catch (const BadInput&) {
    return false;  // Decoders load an image with broken EXIF data as it is stored.
  }
}

/// Segments are passed by their lengths, since an EXIF thumbnail has a frame header of its own.
ImageHeader readJpeg(const ImageBytes& bytes) {
  constexpr int kStartOfScan = 0xDA, kExifSegment = 0xE1;
  ImageHeader header;
  int64_t at = 2;
  for (int segment = 0; segment < kMostSegments; ++segment) {
    const int64_t marker = bytes.number(at, 2) - 0xFF00;
    if (marker <= 1 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD9)) {
      ++at;  // Padding, or a marker without a length.
      continue;
    }
    if (marker == kStartOfScan) break;
    if (marker == kExifSegment && bytes.text(at + 4, 4) == "Exif") header.turned |= exifTurns(bytes, at + 4);
    if (marker >= 0xC0 && marker <= 0xCF && marker != 0xC4 && marker != 0xC8 && marker != 0xCC) {
      header.height = bytes.number(at + 5, 2);
      header.width = bytes.number(at + 7, 2);
    }
    at += 2 + bytes.number(at + 2, 2);
  }
  return header;
}

ImageHeader readPng(const ImageBytes& bytes) {
  ImageHeader header{.height = bytes.number(20, 4), .width = bytes.number(16, 4)};
  if (bytes.text(12, 4) != "IHDR") return {};
  int64_t at = 8;
  for (int chunk = 0; chunk < kMostSegments; ++chunk) {
    const std::string type = bytes.text(at + 4, 4);
    if (type == "eXIf") header.turned = exifTurns(bytes, at + 8);
    if (type.size() < 4 || type == "eXIf" || type == "IDAT") break;
    at += 12 + bytes.number(at, 4);
  }
  return header;
}

ImageHeader readWebP(const ImageBytes& bytes) {
  constexpr int64_t kSideMask = 0x3FFF, kHasExif = 8;
  const std::string kind = bytes.text(12, 4);
  if (kind == "VP8 ") return {.height = bytes.number(28, 2) & kSideMask, .width = bytes.number(26, 2) & kSideMask};
  if (kind == "VP8L") {
    const int64_t sides = bytes.number(21, 4);
    return {.height = (sides >> 14 & kSideMask) + 1, .width = (sides & kSideMask) + 1};
  }
  if (kind != "VP8X") return {};
  ImageHeader header{.height = bytes.number(27, 3) + 1, .width = bytes.number(24, 3) + 1};
  if ((bytes.number(20, 1) & kHasExif) == 0) return header;
  int64_t at = 12;
  for (int chunk = 0; chunk < kMostSegments && bytes.text(at, 8).size() == 8; ++chunk) {
    if (bytes.text(at, 4) == "EXIF") header.turned = exifTurns(bytes, at + 8);
    at += 8 + (bytes.number(at + 4, 4) + 1) / 2 * 2;
  }
  return header;
}

ImageHeader readBmp(const ImageBytes& bytes) {
  constexpr int kOldestHeaderBytes = 12;
  if (bytes.number(14, 4) == kOldestHeaderBytes) return {.height = bytes.number(20, 2), .width = bytes.number(18, 2)};
  // A negative height means rows from the top down.
  const auto signedAt = [&](int64_t offset) { return int64_t{static_cast<int32_t>(bytes.number(offset, 4))}; };
  return {.height = std::abs(signedAt(22)), .width = signedAt(18)};
}

std::optional<ImageHeader> readByMagic(std::istream& file) {
  const ImageBytes little{file};
  const ImageBytes big{.file = file, .bigEndian = true};
  const std::string magic = little.text(0, 18);
  if (magic.starts_with("\xFF\xD8\xFF")) return readJpeg(big);
  if (magic.starts_with("\x89PNG\r\n\x1A\n")) return readPng(big);
  if (magic.starts_with("RIFF") && magic.find("WEBP") == 8) return readWebP(little);
  if (magic.starts_with("GIF87a") || magic.starts_with("GIF89a"))
    return ImageHeader{.height = little.number(8, 2), .width = little.number(6, 2)};
  if (magic.starts_with("II*\0"sv) || magic.starts_with("MM\0*"sv)) return readTiffDirectory(file, 0);
  if (magic.starts_with("BM") && magic.size() == 18 && magic.ends_with("\0\0\0"sv)) return readBmp(little);
  return std::nullopt;
}

}  // namespace

std::optional<ImageHeader> readImageHeader(std::istream& file) {
  const std::optional<ImageHeader> header = readByMagic(file);
  if (header && (header->height <= 0 || header->width <= 0)) throw BadInput("its header gives no size");
  return header;
}

}  // namespace memplan
