#pragma once

#include "planner/buckets/bucket_space.h"

namespace memplan {

/// `count` samples of one size or, for a wide range, of sizes from `least` to `size`.
struct SizeGroup {
  Extent size;
  Extent least;
  int64_t count = 1;
  double elements = 0;  ///< Of all of them, unpadded.
};

/// Every size of `asked` once, grouped by the sides of `accepted` that hold them, or by a few of these if they are
/// many.
std::vector<SizeGroup> sizesOfRange(const BucketSpace& asked, const BucketSpace& accepted);

/// Which sides fit in memory. It takes a shape that fits to mean that all within it do, and so asks about few.
class FitFrontier {
 public:
  FitFrontier(std::vector<int64_t> heights, std::vector<int64_t> widths, const std::function<bool(Extent)>& fits);
  /// For sides of those given.
  bool fits(Extent bucket) const;

 private:
  void settle(size_t first, size_t end, size_t least, size_t most, const std::function<bool(Extent)>& fits);

  std::vector<int64_t> heights_;
  std::vector<int64_t> widths_;
  std::vector<uint32_t> fittingWidths_;  ///< For each height, how many.
};

/// The sides worth trying for these sizes, with no demands yet.
LayoutProblem sidesFor(const BucketSpace& space, const std::vector<SizeGroup>& sizes);

/// Tells whether some shape that `problem` allows holds a size.
class Reach {
 public:
  explicit Reach(const LayoutProblem& problem);
  bool holds(Extent size) const;

 private:
  std::vector<Extent> corners_;  ///< The tallest and narrowest first.
};

/// Merges demands of one size.
void mergeDemands(std::vector<Demand>& demands);

}  // namespace memplan
