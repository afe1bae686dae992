#pragma once

#include "cli/shared_flags.h"
#include "planner/buckets/bucket_space.h"
#include "size_lists/resize.h"

namespace memplan {

/// A model, with the sizes of the data that it will be given.
struct SizedModel {
  Model model;
  std::optional<SizeList> sizes;  ///< After --resize.
  std::optional<ResizeRule> resize;
  std::optional<double> rate;
  std::optional<BucketAxes> axes;  ///< Set with `sizes`, and wherever the ranges leave no doubt.
};

/// --sizes, and the flags that say how to read it. Everything here throws BadInput.
struct SizesFlags {
  /// What the dimensions that the sizes go to may be.
  enum class Sides : uint8_t {
    OfTheData,   ///< The samples' own, each padded up to the range that a flag gives.
    ForBuckets,  ///< The range that a flag gives, or else any from the smallest sample to a little past the largest.
  };

  /// How far Sides::OfTheData narrows the ranges.
  enum class Narrowing : uint8_t { ToTheSamples, ToTheirSpan, None };

  std::string path;
  std::string resize;
  std::string columns;
  std::string rate;
  std::string dimension;
  bool ignoreExif = false;
  Narrowing narrowing = Narrowing::ToTheSamples;

  void declare(std::vector<Flag>& flags);
  SizedModel load(InputRequest inputs, const SourceModel& source, Sides sides) const;
};

inline Extent extentOf(const Sample& sample) { return {sample.height, sample.width}; }
/// "480x640", or a length.
std::string describeExtent(Extent extent, const BucketAxes& axes);

/// Adds a warning, and prints it, where the model rejects the sizes of some samples.
void warnOfRejectedSamples(SizedModel& sized, const Validity& validity);

/// The shapes that the data gives in its own order: each `batch` samples padded to their greatest height and greatest
/// width. The other dimensions are as high as they go, and so is the batch where none is given.
std::vector<Point> batchesInOrder(const SizedModel& sized, std::optional<int64_t> batch);

}  // namespace memplan
