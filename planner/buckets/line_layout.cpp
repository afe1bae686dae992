#include "planner/buckets/line_layout.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

namespace memplan {

LineSplitter::LineSplitter(const std::vector<double>& weights, std::vector<double> costs)
    : weightBefore_(1), costs_(std::move(costs)) {
  for (const double weight : weights) weightBefore_.push_back(weightBefore_.back() + weight);
}

void LineSplitter::addRun() {
  const size_t count = costs_.size();
  std::vector<double> next(count + 1);
  std::vector<bool>& starts = starts_.emplace_back();
  // A run from `start` costs a linear function of its last value's cost; `hull` is the lower envelope of those lines.
  std::vector<size_t> hull = {0};
  const auto total = [&](size_t start, size_t end) {
    return (start == 0 ? 0 : best_[start]) + (weightBefore_[end + 1] - weightBefore_[start]) * costs_[end];
  };
  const auto hides = [&](size_t a, size_t b, size_t c) {
    return static_cast<long double>(best_[c] - best_[b]) * (weightBefore_[b] - weightBefore_[a]) <=
           static_cast<long double>(best_[b] - best_[a]) * (weightBefore_[c] - weightBefore_[b]);
  };
  size_t front = 0;
  size_t written = 0;
  for (size_t end = 0; end < count; ++end) {
    if (!best_.empty() && weightBefore_[end] > weightBefore_[hull.back()]) {
      while (hull.size() - front > 1 && hides(hull[hull.size() - 2], hull.back(), end)) hull.pop_back();
      hull.push_back(end);
    }
    while (front + 1 < hull.size() && total(hull[front + 1], end) < total(hull[front], end)) ++front;
    next[end + 1] = total(hull[front], end);
    for (; written < hull[front]; ++written) starts.push_back(true);
    starts.push_back(false);
  }
  best_ = std::move(next);
}

std::vector<size_t> LineSplitter::ends() const {
  std::vector<size_t> ends;
  size_t left = costs_.size();
  for (size_t runs = starts_.size(); left > 0; --runs) {
    ends.push_back(left - 1);
    size_t start = 0;
    for (auto move = starts_[runs - 1].begin(); left > 0; ++move) *move ? ++start : --left;
    left = start;
  }
  std::reverse(ends.begin(), ends.end());
  return ends;
}

std::vector<Layout> lineLayouts(const LayoutProblem& problem, size_t most) {
  std::vector<Demand> demands = problem.demands;
  llvm::sort(demands, [](const Demand& a, const Demand& b) { return a.size < b.size; });
  std::vector<Extent> shapes;
  std::vector<double> weights;
  std::vector<double> costs;
  auto side = problem.heights.begin();
  for (const auto& [size, weight] : demands) {
    if (shapes.empty() || !shapes.back().holds(size)) {
      while (*side < size.height || !problem.allows({*side, size.width})) ++side;
      shapes.push_back({*side, size.width});
      costs.push_back(std::max(costs.empty() ? 0 : costs.back(), problem.cost(shapes.back())));
      weights.push_back(0);
    }
    weights.back() += weight;
  }

  LineSplitter splitter(weights, costs);
  std::vector<Layout> curve;
  while (curve.size() < most) {
    splitter.addRun();
    Layout layout;
    size_t value = 0;
    for (const size_t end : splitter.ends()) {
      layout.buckets.push_back(shapes[end]);
      for (; value <= end; ++value) layout.cost += weights[value] * costs[end];
    }
    if (!curve.empty() && layout.cost >= curve.back().cost) break;
    layout.lowerBound = layout.cost;
    curve.push_back(std::move(layout));
  }
  return curve;
}

}  // namespace memplan
