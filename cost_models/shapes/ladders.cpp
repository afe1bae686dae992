#include "cost_models/shapes/ladders.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>

#include "core/shape_set.h"

namespace memplan {
namespace {

/// Of a model with more dimensions than this, only those that weigh most are shrunk alone.
constexpr size_t kMostLoneDimensions = 4;
/// Halving a path this often tells apart any two of 2^23 values on it.
constexpr int kPathHalvings = 24;

using DimensionList = std::vector<size_t>;

/// From position 2 to 1 the `first` dimensions shrink to their least, and from 1 to 0 the `second`.
struct ShrinkingPath {
  const Domain& domain;
  Point top;
  DimensionList first;
  DimensionList second;

  Point at(double position) const {
    Point point = top;
    const auto shrink = [&](const DimensionList& dimensions, double share) {
      for (const size_t i : dimensions) {
        const IntSet& values = domain.dimensions[i].values;
        const int64_t least = values.hull().lo;
        point[i] = *values.atOrBelow(least + std::llround(static_cast<double>(top[i] - least) * share));
      }
    };
    shrink(first, std::max(position - 1, 0.0));
    shrink(second, std::min(position, 1.0));
    return point;
  }
};

/// Under a constraint the heavy shapes lie along its edge: one for each dimension that can go higher than it does.
std::vector<Point> topsOf(const ShapeSet& shapes, const Point& heaviest) {
  constexpr size_t kTries = 256;
  std::vector<Point> tops = {heaviest};
  for (size_t i = 0; i < heaviest.size() && tops.size() <= kMostLoneDimensions; ++i) {
    Box box = shapes.domain().box();
    Point top = heaviest;
    while (top[i] < box[i].hi) {
      Box upper = box;
      upper[i].lo = top[i] + (box[i].hi - top[i] + 1) / 2;
      size_t tries = kTries;
      if (const auto found = shapes.findIn(upper, tries)) {
        top = *found;
      } else {
        box[i].hi = upper[i].lo - 1;
      }
    }
    if (!llvm::is_contained(tops, top)) tops.push_back(std::move(top));
  }
  return tops;
}

class LadderMaker {
 public:
  LadderMaker(Ladders& ladders, const ProgramSizer& sizer, Ladders::Spacing spacing)
      : ladders_(ladders), sizer_(sizer), spacing_(spacing) {}

  void addRange(const ShapeRange& range) {
    const ShapeSet shapes(range.domain);
    for (const Point& top : topsOf(shapes, range.heaviest)) {
      DimensionList batch;
      DimensionList others;
      for (size_t i = 0; i < top.size(); ++i) {
        const Dimension& dimension = range.domain.dimensions[i];
        if (top[i] > dimension.values.hull().lo) (dimension.role == AxisRole::Batch ? batch : others).push_back(i);
      }
      addPath(shapes, {range.domain, top, batch, others});
      if (!batch.empty() && !others.empty()) addPath(shapes, {range.domain, top, others, batch});
      for (const size_t alone : others.size() > 1 ? weightiest(range.domain, top, others) : DimensionList())
        addPath(shapes, {range.domain, top, {alone}, batch});
    }
  }

 private:
  DimensionList weightiest(const Domain& domain, const Point& top, DimensionList dimensions) const {
    if (dimensions.size() <= kMostLoneDimensions) return dimensions;
    std::vector<double> left(top.size());
    for (const size_t i : dimensions)
      for (const int64_t bytes : sizer_.distinctAt(ShrinkingPath{domain, top, {i}}.at(0)))
        left[i] += static_cast<double>(bytes);
    llvm::stable_sort(dimensions, [&](size_t a, size_t b) { return left[a] < left[b]; });
    dimensions.resize(kMostLoneDimensions);
    return dimensions;
  }

  /// The size that shrinks most along the path; of its first part, if that has any.
  Expr gaugeOf(const ShrinkingPath& path) const {
    const std::vector<int64_t> top = sizer_.distinctAt(path.top);
    const std::vector<int64_t> end = sizer_.distinctAt(path.at(path.first.empty() ? 0 : 1));
    Expr gauge = 0;
    int64_t most = 0;
    for (size_t i = 0; i < sizer_.distinctSizes().size(); ++i)
      if (top[i] - end[i] > most) most = top[i] - end[i], gauge = sizer_.distinctSizes()[i];
    return gauge;
  }

  void addPath(const ShapeSet& shapes, const ShrinkingPath& path) {
    std::vector<size_t> places = {placeOf(path.top, /*isTop=*/true)};
    const auto add = [&](const Point& target) {
      const auto shape = shapes.contains(target) ? target : shapes.near(target);
      if (!shape || *shape == ladders_.rungs[places.back()].shape) return;
      if (const size_t place = placeOf(*shape, /*isTop=*/false); !llvm::is_contained(places, place))
        places.push_back(place);
    };
    const Evaluator gauge(gaugeOf(path));
    const auto bytesAt = [&](const Point& point) { return static_cast<double>(gauge.at(point).front()); };
    const double leastBytes = bytesAt(path.at(0));
    const auto highest = static_cast<int>(std::ceil(std::log2(bytesAt(path.top) + 1) * spacing_.rungsPerOctave));
    double over = 2;
    for (int level = highest; level > highest - spacing_.octaves * spacing_.rungsPerOctave; --level) {
      const double bytes = std::exp2(static_cast<double>(level) / spacing_.rungsPerOctave);
      if (bytes < leastBytes) break;
      if (bytes >= bytesAt(path.top)) continue;
      double within = 0;
      for (int halving = 0; halving < kPathHalvings; ++halving) {
        const double middle = (within + over) / 2;
        (bytesAt(path.at(middle)) <= bytes ? within : over) = middle;
      }
      if (level % spacing_.rungsPerOctave == 0) add(path.at(over));
      add(path.at(within));
    }
    add(path.at(0));
    if (!llvm::is_contained(ladders_.paths, places)) ladders_.paths.push_back(std::move(places));
  }

  /// No size differs by half a step of the largest, and no large one lies beyond a power of two from the other's.
  bool areAlike(const Rung& a, const Rung& b) const {
    constexpr int64_t kLargeShare = 8;
    const int64_t tolerance = a.largestBytes / (3 * spacing_.rungsPerOctave);
    const auto octave = [](int64_t bytes) { return std::bit_ceil(static_cast<uint64_t>(bytes)); };
    if (std::abs(a.largestBytes - b.largestBytes) > tolerance) return false;
    for (size_t i = 0; i < a.sizes.size(); ++i) {
      if (std::abs(a.sizes[i] - b.sizes[i]) > tolerance) return false;
      if (a.sizes[i] > a.largestBytes / kLargeShare && octave(a.sizes[i]) != octave(b.sizes[i])) return false;
    }
    return true;
  }

  size_t placeOf(const Point& shape, bool isTop) {
    Rung rung{shape, sizer_.distinctAt(shape)};
    for (const int64_t bytes : rung.sizes) rung.largestBytes = std::max(rung.largestBytes, bytes);
    std::vector<Rung>& rungs = ladders_.rungs;
    const auto known = llvm::find_if(
        rungs, [&](const Rung& other) { return isTop ? other.sizes == rung.sizes : areAlike(other, rung); });
    if (known != rungs.end()) return known - rungs.begin();
    rungs.push_back(std::move(rung));
    return rungs.size() - 1;
  }

  Ladders& ladders_;
  const ProgramSizer& sizer_;
  Ladders::Spacing spacing_;
};

}  // namespace

Ladders::Ladders(const std::vector<ShapeRange>& ranges, const ProgramSizer& sizer, Spacing spacing) {
  LadderMaker maker(*this, sizer, spacing);
  for (const ShapeRange& range : ranges) maker.addRange(range);
}

}  // namespace memplan
