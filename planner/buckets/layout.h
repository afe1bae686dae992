#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace memplan {

/// A sequence has its length as `height`, and a width of 1.
struct Extent {
  int64_t height = 0;
  int64_t width = 1;

  bool holds(Extent other) const { return other.height <= height && other.width <= width; }
  auto operator<=>(const Extent&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm of version 14
};

struct Demand {
  Extent size;
  double weight = 1;  ///< How many samples have this size; at least 1.
};

/// Choose padded shapes so that each demand goes to the cheapest one that holds it, at the least total cost.
struct LayoutProblem {
  /// Each lies on the sides below, within some allowed shape.
  std::vector<Demand> demands;
  /// The sides that a bucket may have, ascending.
  std::vector<int64_t> heights;
  std::vector<int64_t> widths;
  /// Of one sample in a bucket. It should not fall as a side grows.
  std::function<double(Extent)> cost;
  std::function<bool(Extent)> allows = [](Extent) { return true; };
};

struct Layout {
  std::vector<Extent> buckets;  ///< The cheapest first. Each is some demand's cheapest.
  double cost = 0;
  double lowerBound = 0;  ///< No layout with as many buckets as were asked for costs less.
};

constexpr size_t kMostBuckets = 256;

/// The fewest allowed shapes that hold every demand: one, unless a constraint or the memory cuts off the corner.
std::vector<Extent> fewestBuckets(const LayoutProblem& problem);

/// Exact where there is one width; else a search, with a bound. `count` is at least the size of `fewestBuckets`.
/// The answer depends on the input alone.
Layout bestLayout(const LayoutProblem& problem, size_t count);

/// A good layout for each count from the fewest up to `most`, without bounds. It ends where more buckets save nothing.
std::vector<Layout> layoutCurve(const LayoutProblem& problem, size_t most);

/// The layout whose cost, on a log scale, lies furthest below the straight line from the first layout to the one for
/// `most` buckets.
size_t kneeOf(const std::vector<Layout>& curve, size_t most);

/// Orders `buckets`, drops those that no demand uses, and sums the cost. They must hold every demand.
Layout layoutOf(const LayoutProblem& problem, std::vector<Extent> buckets);

/// The first of `buckets` that holds `size`, or their number.
size_t bucketFor(const std::vector<Extent>& buckets, Extent size);

}  // namespace memplan
