#include "planner/buckets/layout.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>

#include "planner/buckets/corner_search.h"
#include "planner/buckets/lagrangian_bound.h"
#include "planner/buckets/line_layout.h"

namespace memplan {
namespace {

/// The search and the bound work on a grid of at most this many lines a side.
constexpr size_t kGridLines = 96;
constexpr int kKicksForAnswer = 150;
constexpr int kKicksForCurve = 6;

/// The cheapest height for one bucket, with its width and the other buckets fixed. `turn` swaps the two sides.
template <typename Turn>
Extent bestSide(const LayoutProblem& problem, const std::vector<int64_t>& sides, const std::vector<double>& otherwise,
                Extent bucket, Turn turn) {
  const int64_t width = turn(bucket).width;
  std::vector<double> costs;
  costs.reserve(sides.size());
  for (const int64_t side : sides)
    costs.push_back(std::max(costs.empty() ? 0 : costs.back(), problem.cost(turn({side, width}))));
  // A demand gains from each side between its own and the one that costs as much as its other choice.
  std::vector<double> weightChange(sides.size() + 1);
  std::vector<double> priceChange(sides.size() + 1);
  size_t least = 0;
  for (size_t i = 0; i < problem.demands.size(); ++i) {
    const auto [size, weight] = problem.demands[i];
    if (turn(size).width > width) continue;
    const size_t from = llvm::lower_bound(sides, turn(size).height) - sides.begin();
    if (otherwise[i] == kUncovered) {
      least = std::max(least, from);
      weightChange[0] += weight;
      continue;
    }
    const size_t to = std::max<size_t>(from, llvm::lower_bound(costs, otherwise[i]) - costs.begin());
    weightChange[from] += weight;
    weightChange[to] -= weight;
    priceChange[from] += weight * otherwise[i];
    priceChange[to] -= weight * otherwise[i];
  }
  double weight = 0;
  double price = 0;
  double bestGain = -kUncovered;
  for (size_t side = 0; side < sides.size(); ++side) {
    weight += weightChange[side];
    price += priceChange[side];
    const double gain = price - weight * costs[side];
    if (side < least || gain <= bestGain || !problem.allows(turn({sides[side], width}))) continue;
    bestGain = gain;
    bucket = turn({sides[side], width});
  }
  return bucket;
}

/// Slides each side of each bucket over all the problem's sides, which a coarse grid leaves out.
Layout polishLayout(const LayoutProblem& problem, Layout layout) {
  constexpr int64_t kPolishWork = 200'000'000;
  const int64_t workPerMove = (std::ssize(problem.demands) + 10'000) * (40 + std::ssize(layout.buckets));
  int64_t movesLeft = kPolishWork / workPerMove;
  std::vector<double> otherwise(problem.demands.size());
  while (movesLeft > 0) {
    std::vector<Extent> buckets = layout.buckets;
    for (size_t moved = 0; moved < buckets.size() && movesLeft > 0; ++moved, --movesLeft) {
      std::vector<std::pair<double, Extent>> others;
      for (size_t b = 0; b < buckets.size(); ++b)
        if (b != moved) others.emplace_back(problem.cost(buckets[b]), buckets[b]);
      llvm::sort(others);
      for (size_t i = 0; i < otherwise.size(); ++i) {
        const auto other =
            llvm::find_if(others, [&](const auto& b) { return b.second.holds(problem.demands[i].size); });
        otherwise[i] = other == others.end() ? kUncovered : other->first;
      }
      Extent& bucket = buckets[moved];
      bucket = bestSide(problem, problem.heights, otherwise, bucket, [](Extent e) { return e; });
      bucket = bestSide(problem, problem.widths, otherwise, bucket, [](Extent e) { return Extent{e.width, e.height}; });
    }
    Layout next = layoutOf(problem, std::move(buckets));
    if (next.cost >= layout.cost) break;
    layout = std::move(next);
  }
  return layout;
}

}  // namespace

size_t bucketFor(const std::vector<Extent>& buckets, Extent size) {
  return llvm::find_if(buckets, [&](Extent bucket) { return bucket.holds(size); }) - buckets.begin();
}

Layout layoutOf(const LayoutProblem& problem, std::vector<Extent> buckets) {
  std::vector<std::pair<double, Extent>> priced;
  priced.reserve(buckets.size());
  for (const Extent bucket : buckets) priced.emplace_back(problem.cost(bucket), bucket);
  llvm::sort(priced);
  for (size_t b = 0; b < buckets.size(); ++b) buckets[b] = priced[b].second;
  std::vector<double> weights(buckets.size());
  for (const Demand& demand : problem.demands) weights.at(bucketFor(buckets, demand.size)) += demand.weight;
  Layout layout;
  for (size_t b = 0; b < buckets.size(); ++b) {
    if (weights[b] > 0) layout.buckets.push_back(buckets[b]);
    layout.cost += weights[b] * priced[b].first;
  }
  return layout;
}

std::vector<Extent> fewestBuckets(const LayoutProblem& problem) {
  std::vector<Extent> sizes;
  for (const Demand& demand : problem.demands) sizes.push_back(demand.size);
  llvm::sort(sizes, std::greater<>());
  // The tallest demand that is left needs a bucket, and the widest such bucket leaves the least for the others.
  std::vector<Extent> buckets;
  for (const Extent size : sizes) {
    if (!buckets.empty() && buckets.back().holds(size)) continue;
    const auto tallEnough = llvm::make_range(llvm::lower_bound(problem.heights, size.height), problem.heights.end());
    for (const int64_t width : llvm::reverse(problem.widths)) {
      const auto height = llvm::find_if(tallEnough, [&](int64_t side) { return problem.allows({side, width}); });
      if (height == tallEnough.end()) continue;
      buckets.push_back({*height, width});
      break;
    }
  }
  return buckets;
}

Layout bestLayout(const LayoutProblem& problem, size_t count) {
  if (problem.widths.size() == 1) return lineLayouts(problem, count).back();
  const std::vector<Extent> cover = fewestBuckets(problem);
  const CornerGrid grid = CornerGrid::roundedUp(problem, kGridLines, cover);
  CornerSearch search(grid, grid.cornersAt(cover));
  search.growTo(count);
  search.kick(kKicksForAnswer);

  if (grid.isWhole(problem)) {
    const double bound = boundAndImprove(grid, count, search);
    Layout layout = layoutOf(problem, grid.extentsOf(search.best()));
    layout.lowerBound = std::min(bound, layout.cost);
    return layout;
  }
  Layout layout = polishLayout(problem, layoutOf(problem, grid.extentsOf(search.best())));
  // Smaller demands cost no more, so a bound for them holds for the real ones.
  CornerGrid relaxed = CornerGrid::roundedDown(problem, 2 * kGridLines);
  if (relaxed.cells.size() > kGridLines * kGridLines) relaxed = CornerGrid::roundedDown(problem, kGridLines);
  layout.lowerBound = std::min(lagrangianBound(relaxed, count, layout.cost), layout.cost);
  return layout;
}

std::vector<Layout> layoutCurve(const LayoutProblem& problem, size_t most) {
  if (problem.widths.size() == 1) return lineLayouts(problem, most);
  const std::vector<Extent> cover = fewestBuckets(problem);
  const CornerGrid grid = CornerGrid::roundedUp(problem, kGridLines, cover);
  CornerSearch search(grid, grid.cornersAt(cover));
  std::vector<Layout> curve;
  for (size_t count = cover.size(); count <= std::max(most, cover.size()); ++count) {
    search.growTo(count);
    search.kick(kKicksForCurve);
    Layout layout = layoutOf(problem, grid.extentsOf(search.best()));
    if (!curve.empty() && layout.cost >= curve.back().cost) break;
    curve.push_back(std::move(layout));
  }
  return curve;
}

size_t kneeOf(const std::vector<Layout>& curve, size_t most) {
  const double slope = std::log(curve.front().cost / curve.back().cost) / static_cast<double>(most);
  const auto charged = [&](size_t i) { return std::log(curve[i].cost) + slope * static_cast<double>(i); };
  size_t knee = 0;
  for (size_t i = 1; i < curve.size(); ++i)
    if (charged(i) < charged(knee)) knee = i;
  return knee;
}

}  // namespace memplan
