#include "onnx_import/nearest_sizes.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/expr_node.h"
#include "core/text.h"

namespace memplan {
namespace {

/// In one direction; a fraction of a second.
constexpr int64_t kMostSizesTried = 1 << 17;

/// Walks from a rejected shape, up or down, past one failing requirement after another.
class SizeWalk {
 public:
  SizeWalk(const Domain& domain, llvm::ArrayRef<Expr> conditions, int64_t direction)
      : domain_(domain), conditions_(conditions), evaluator_(conditions), direction_(direction) {}

  std::optional<Point> from(Point point) {
    for (size_t failing = firstFailing(point); failing < conditions_.size(); failing = firstFailing(point)) {
      const std::optional<Point> further = stepPast(failing, point);
      if (!further) return std::nullopt;
      point = *further;
    }
    return point;
  }

 private:
  size_t firstFailing(const Point& point) const {
    const std::vector<int64_t> holds = evaluator_.at(point);
    return llvm::find(holds, 0) - holds.begin();
  }

  /// The least move of one dimension after which the first failure, if any, is a later one.
  std::optional<Point> stepPast(size_t failing, const Point& point) {
    auto movable = symbolsOf(conditions_[failing]);
    for (int64_t distance = 1; !movable.empty() && triesLeft_ > 0; ++distance) {
      const auto sizeOf = [&](int dimension) { return point[dimension] + direction_ * distance; };
      llvm::erase_if(movable,
                     [&](int dimension) { return !domain_.dimensions[dimension].values.contains(sizeOf(dimension)); });
      for (const int dimension : movable) {
        Point moved = point;
        moved[dimension] = sizeOf(dimension);
        --triesLeft_;
        if (firstFailing(moved) > failing) return moved;
      }
    }
    return std::nullopt;
  }

  const Domain& domain_;
  llvm::ArrayRef<Expr> conditions_;
  Evaluator evaluator_;
  int64_t direction_;
  int64_t triesLeft_ = kMostSizesTried;
};

std::string describeChange(const Domain& domain, const Point& from, const Point& to) {
  std::vector<std::string> changes;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != to[i]) changes.push_back(fmt::format("{}={}", domain.dimensions[i].name, to[i]));
  }
  return join(changes, ",");
}

}  // namespace

std::string describeNearestSizes(const Domain& around, llvm::ArrayRef<Requirement> requirements,
                                 const Point& rejected) {
  std::vector<Expr> conditions;
  for (const Requirement& requirement : requirements) conditions.push_back(requirement.condition);
  std::vector<std::string> found;
  for (const int64_t direction : {-1, 1}) {
    const std::optional<Point> nearest = SizeWalk(around, conditions, direction).from(rejected);
    if (nearest && *nearest != rejected) found.push_back(describeChange(around, rejected, *nearest));
  }
  return join(found, " and ");
}

}  // namespace memplan
