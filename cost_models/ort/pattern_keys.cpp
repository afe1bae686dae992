#include "cost_models/ort/pattern_keys.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <set>

#include "core/limits.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {
namespace {

std::vector<Expr> unpairedDimensions(const Graph& graph) {
  std::vector<Expr> unpaired;
  for (const TensorId input : graph.main.inputs)
    for (const Expr dimension : graph.tensors[input].boundedShape())
      if (std::erase(unpaired, dimension) == 0) unpaired.push_back(dimension);
  return unpaired;
}

}  // namespace

PatternKeys::PatternKeys(const Graph& graph) : dimensions_(unpairedDimensions(graph)) {}

int64_t PatternKeys::at(const Point& shape) const {
  int64_t key = 0;
  for (const int64_t dimension : dimensions_.at(shape)) key ^= dimension;
  return key;
}

PatternKeys::Sharing PatternKeys::sharingIn(const std::vector<ShapeRange>& ranges) const {
  constexpr size_t kMostListed = 4096;
  if (const auto shapes = listShapes(ranges, kMostListed)) {
    std::set<int64_t> keys;
    for (const Point& shape : *shapes) keys.insert(at(shape));
    return keys.size() == shapes->size() ? Sharing::None : keys.size() == 1 ? Sharing::OneKey : Sharing::Any;
  }
  const bool isFixed = llvm::all_of(ranges, [&](const ShapeRange& range) {
    return at(range.heaviest) == at(ranges.front().heaviest) &&
           llvm::all_of(dimensions_.over(range.domain.box()), [](Interval values) { return values.isPoint(); });
  });
  return isFixed ? Sharing::OneKey : Sharing::Any;
}

int64_t PatternKeys::countIn(const std::vector<ShapeRange>& ranges) const {
  int64_t count = 0;
  for (const ShapeRange& range : ranges) {
    int64_t highest = 0;
    for (const Interval values : dimensions_.over(range.domain.box()))
      if (!values.isPoint()) highest = std::max(highest, std::min(values.hi, limits::kDimension));
    count += static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(highest + 1)));
  }
  return count;
}

std::optional<Point> PatternKeys::nearestWith(int64_t key, const Point& shape,
                                              const std::vector<ShapeRange>& ranges) const {
  std::optional<Point> nearest;
  double leastChange = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    Point other = shape;
    other[i] ^= at(shape) ^ key;
    const double change = static_cast<double>(std::abs(other[i] - shape[i])) / static_cast<double>(shape[i] + 1);
    const auto holdsIt = [&](const ShapeRange& range) { return range.domain.contains(other); };
    if ((nearest && change >= leastChange) || llvm::none_of(ranges, holdsIt) || at(other) != key) continue;
    nearest = std::move(other);
    leastChange = change;
  }
  return nearest;
}

}  // namespace memplan
