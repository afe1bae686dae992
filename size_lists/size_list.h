#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace memplan {

/// One image or sequence of a data set, or `count` equal ones.
struct Sample {
  int64_t height = 0;  ///< Or the length of a sequence.
  int64_t width = 1;   ///< 1 for a sequence.
  int64_t count = 1;
  uint32_t index = 0;  ///< Its place in the list as it was read.
  uint32_t line = 0;   ///< 0 for an image in a folder.
  uint32_t name = 0;   ///< Where its file name starts in SizeList::names; 0 for none.
};

/// A sample without a usable size. It is reported, and is in no plan.
struct SkippedSample {
  std::string sample;
  std::string reason;
};

/// The sizes of a data set, in its own order.
struct SizeList {
  bool isImages = false;
  bool hasCounts = false;  ///< It is a histogram, so a sample's place is not its index in the data set.
  std::vector<Sample> samples;
  std::vector<SkippedSample> skipped;
  std::vector<std::string> notes;  ///< How the input was read, a sentence each.
  std::string names{'\0'};         ///< Each ends in a NUL. One string keeps a million of them small.

  uint32_t addName(std::string_view name);
  std::string_view nameOf(const Sample& sample) const { return names.c_str() + sample.name; }
  /// "cat.jpg (line 7)", or whichever part is known.
  std::string describe(const Sample& sample) const;
  int64_t total() const;
};

struct SizeListOptions {
  std::string columns;         ///< "height=rows,width=cols": for columns or keys whose names do not say what they hold.
  std::optional<double> rate;  ///< Steps of the model's dimension in one second.
  bool applyExif = true;       ///< Turn images as their EXIF orientation says.
  std::vector<std::string> lengthNames;  ///< Further names of a length column: the model's dimensions.
  std::function<void(size_t done, size_t total)> progress;  ///< Called for each file of a folder.
};

/// Reads a table, COCO JSON or JSON Lines, gzipped or not, or a folder of images. The content decides which.
/// Throws BadInput, with the file and line, where a row is bad or ambiguous, or where there is no sample.
SizeList readSizeList(const std::string& path, const SizeListOptions& options);

}  // namespace memplan
