#include "planner/request_match.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace memplan {
namespace {

constexpr std::pair<int64_t, int64_t> kCommonFrames[] = {{480, 640},   {600, 800},   {720, 1280},
                                                         {800, 1333},  {1080, 1920}, {1440, 2560},
                                                         {2160, 3840}, {3024, 4032}, {4320, 7680}};

std::vector<int64_t> likelyValues(const Dimension& dimension) {
  IntSet likely(Interval::of(dimension.values.hull().lo));
  likely.add(Interval::of(dimension.values.hull().hi));
  for (int64_t power = 1; power <= 1 << 16; power *= 2) likely.add(Interval::of(power));
  if (dimension.role == AxisRole::Batch) likely.add({1, 12});
  for (const auto& [shorter, longer] : kCommonFrames) {
    if (dimension.role != AxisRole::Height && dimension.role != AxisRole::Width) break;
    likely.add(Interval::of(shorter));
    likely.add(Interval::of(longer));
  }
  likely = likely.intersect(dimension.values);
  std::vector<int64_t> values;
  for (int64_t i = 0; i < likely.count(); ++i) values.push_back(likely.nth(i));
  return values;
}

/// Lower is likelier.
int oddity(const Domain& domain, const Point& point) {
  int score = 0;
  for (size_t i = 0; i < point.size(); ++i) {
    const Dimension& dimension = domain.dimensions[i];
    if (!llvm::is_contained(likelyValues(dimension), point[i])) score += 8;
    if (dimension.role == AxisRole::Batch && point[i] > 1)
      score += std::has_single_bit(static_cast<uint64_t>(point[i])) ? 1 : 2;
  }
  const auto height = domain.find(AxisRole::Height);
  const auto width = domain.find(AxisRole::Width);
  if (!height || !width) return score;
  const bool isFrame = llvm::is_contained(kCommonFrames, std::pair(point[*height], point[*width]));
  const bool isUpright = llvm::is_contained(kCommonFrames, std::pair(point[*width], point[*height]));
  return score + (isFrame || point[*height] == point[*width] ? 0 : isUpright ? 1 : 4);
}

/// Every combination of likely values, with the last dimension that is not the batch left to be solved for.
std::vector<Point> likelyPoints(const Domain& domain, std::optional<size_t> solved) {
  constexpr size_t kMostPoints = 2000;
  std::vector<Point> points(1);
  for (size_t i = 0; i < domain.dimensions.size(); ++i) {
    std::vector<int64_t> values = likelyValues(domain.dimensions[i]);
    if (i == solved || points.size() * values.size() > kMostPoints) values = {values.back()};
    std::vector<Point> longer;
    for (const Point& point : points)
      for (const int64_t value : values) longer.emplace_back(point).push_back(value);
    points = std::move(longer);
  }
  return points;
}

}  // namespace

std::vector<RequestMatch> matchRequest(const Graph& graph, const Domain& accepted, Interval requestBytes) {
  std::optional<size_t> solved;
  for (size_t i = 0; i < accepted.dimensions.size(); ++i)
    if (accepted.dimensions[i].values.count() > 1 && (accepted.dimensions[i].role != AxisRole::Batch || !solved))
      solved = i;
  const std::vector<Point> points = likelyPoints(accepted, solved);
  const std::vector<int64_t> likely = solved ? likelyValues(accepted.dimensions[*solved]) : std::vector<int64_t>();
  std::vector<Expr> seen;
  std::vector<std::pair<int, RequestMatch>> ranked;
  for (TensorId id = 0; id < graph.tensors.size(); ++id) {
    const Expr bytes = graph.tensors[id].bytes();
    if (bytes.bounds().hi < requestBytes.lo || bytes.bounds().lo > requestBytes.hi || llvm::is_contained(seen, bytes))
      continue;
    seen.push_back(bytes);
    const Evaluator size(bytes);
    std::optional<std::pair<int, RequestMatch>> best;
    for (Point point : points) {
      if (solved) {
        // Sizes nearly always grow with a dimension. Where one does not, a match may be missed, but none is made up.
        const IntSet& values = accepted.dimensions[*solved].values;
        int64_t low = 0;
        for (int64_t high = values.count() - 1; low < high;) {
          point[*solved] = values.nth((low + high) / 2);
          size.at(point)[0] < requestBytes.lo ? low = (low + high) / 2 + 1 : high = (low + high) / 2;
        }
        const auto rounder = std::ranges::lower_bound(likely, values.nth(low));
        point[*solved] = *rounder;
        if (!requestBytes.contains(size.at(point)[0])) point[*solved] = values.nth(low);
      }
      if (!requestBytes.contains(size.at(point)[0]) || !accepted.contains(point)) continue;
      const int score = oddity(accepted, point);
      if (!best || score < best->first) best = {score, {id, point, size.at(point)[0]}};
    }
    if (best) ranked.push_back(std::move(*best));
  }
  llvm::stable_sort(ranked, llvm::less_first());
  std::vector<RequestMatch> matches;
  matches.reserve(ranked.size());
  for (auto& [score, match] : ranked) matches.push_back(std::move(match));
  return matches;
}

}  // namespace memplan
