#include "size_lists/image_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "core/error.h"
#include "core/protected_files.h"
#include "core/text.h"
#include "size_lists/image_header.h"

namespace memplan {
namespace {

namespace fs = std::filesystem;

bool isNamedLikeImage(const std::string& name) {
  const std::vector<std::string_view> extensions = split(
      ".jpg .jpeg .jpe .jfif .png .webp .gif .bmp .tif .tiff .avif .heic .heif .jxl .jp2 .ppm .pgm .pbm .exr .dcm",
      ' ');
  return std::ranges::count(extensions, lowercase(fs::path(name).extension().string())) > 0;
}

/// Paths from `root`. Links are followed, and a folder that several lead to is read once.
std::vector<std::string> listFolderFiles(const fs::path& root, std::vector<SkippedSample>& skipped) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  std::set<std::string> pending = {""};
  while (!pending.empty()) {
    const fs::path folder = pending.extract(pending.begin()).value();
    std::error_code error;
    const fs::path real = fs::canonical(root / folder, error);
    if (!error && !seen.insert(real).second) continue;
    for (fs::directory_iterator entry(root / folder, error), end; !error && entry != end; entry.increment(error)) {
      const fs::path name = entry->path().filename();
      if (name.native().starts_with('.')) continue;
      std::error_code brokenLink;
      if (entry->is_directory(brokenLink)) {
        pending.insert(folder / name);
      } else if (entry->is_regular_file(brokenLink) || brokenLink) {
        files.push_back(folder / name);
      }
    }
    if (error && folder.empty())
      throw BadInput(fmt::format("{} cannot be listed: {}", quote(root.native()), error.message()));
    if (error) skipped.push_back({printable(folder.native()) + "/", "it cannot be listed: " + error.message()});
  }
  std::sort(files.begin(), files.end());
  return files;
}

/// Empty for a file that is no image. Throws BadInput with the cause alone.
std::optional<ImageHeader> headerOfFile(const fs::path& path) {
  // Headers are read a few bytes at a time from scattered places, which a large buffer would only slow.
  std::ifstream file;
  file.rdbuf()->pubsetbuf(nullptr, 0);
  file.open(path, std::ios::binary);
  const std::string why = file ? "it is not JPEG, PNG, WebP, GIF, BMP or TIFF" : std::strerror(errno);
  const std::optional<ImageHeader> header = file ? readImageHeader(file) : std::nullopt;
  if (!header && isNamedLikeImage(path)) throw BadInput(why);
  return header;
}

}  // namespace

SizeList readImageFolder(const std::string& folder, const SizeListOptions& options) {
  SizeList list{.isImages = true};
  const std::vector<std::string> files = listFolderFiles(folder, list.skipped);
  int64_t turned = 0;
  int64_t others = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      if (auto header = headerOfFile(fs::path(folder) / files[i])) {
        protectInput(fs::path(folder) / files[i]);
        if (header->turned && options.applyExif) std::swap(header->height, header->width);
        turned += header->turned ? 1 : 0;
        list.samples.push_back({.height = header->height,
                                .width = header->width,
                                .index = static_cast<uint32_t>(list.samples.size()),
                                .name = list.addName(files[i])});
      } else {
        ++others;
      }
    } catch (const BadInput& broken) {
      list.skipped.push_back({printable(files[i]), broken.what()});
    }
    if (options.progress) options.progress(i + 1, files.size());
  }
  if (list.samples.empty()) {
    const std::string first =
        list.skipped.empty() ? "" : fmt::format(" ({}: {})", list.skipped[0].sample, list.skipped[0].reason);
    throw BadInput(
        fmt::format("{} has no readable image{}; give a folder of images or a list of sizes", quote(folder), first));
  }
  if (turned > 0) {
    list.notes.push_back(fmt::format("Images that EXIF orientation turns on their side: {}; {}.", withCommas(turned),
                                     options.applyExif ? "--ignore-exif takes them as stored" : "taken as stored"));
  }
  if (others > 0) list.notes.push_back(fmt::format("Files that are not images: {}.", withCommas(others)));
  return list;
}

}  // namespace memplan
