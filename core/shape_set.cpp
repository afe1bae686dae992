#include "core/shape_set.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

/// Sizes multiply, so the dimension with the largest ratio of its ends is the least settled.
size_t widestDimension(const Box& box) {
  const auto ratio = [](Interval range) {
    return static_cast<double>(range.hi + 1) / static_cast<double>(range.lo + 1);
  };
  return std::max_element(box.begin(), box.end(), [&](Interval a, Interval b) { return ratio(a) < ratio(b); }) -
         box.begin();
}

}  // namespace

Point upperCorner(const Box& box) {
  Point corner;
  for (const Interval range : box) corner.push_back(range.hi);
  return corner;
}

Point lowerCorner(const Box& box) {
  Point corner;
  for (const Interval range : box) corner.push_back(range.lo);
  return corner;
}

bool ShapeSet::contains(const Point& point) const {
  for (size_t i = 0; i < point.size(); ++i) {
    if (!domain_.dimensions[i].values.contains(point[i])) return false;
  }
  return domain_.constraints.empty() || !llvm::is_contained(constraints_.at(point), 0);
}

bool ShapeSet::mayMeet(const Box& box) const {
  return domain_.constraints.empty() || !llvm::is_contained(constraints_.over(box), Interval::of(0));
}

bool ShapeSet::snap(Box& box) const {
  for (size_t i = 0; i < box.size(); ++i) {
    const auto lo = domain_.dimensions[i].values.atOrAbove(box[i].lo);
    const auto hi = domain_.dimensions[i].values.atOrBelow(box[i].hi);
    if (!lo || !hi || *lo > *hi) return false;
    box[i] = {*lo, *hi};
  }
  return true;
}

std::pair<Box, Box> ShapeSet::halve(const Box& box, size_t dimension) const {
  const IntSet& values = domain_.dimensions[dimension].values;
  const int64_t middle = box[dimension].lo + (box[dimension].hi - box[dimension].lo) / 2;
  std::pair halves = {box, box};
  halves.first[dimension].hi = *values.atOrBelow(middle);
  halves.second[dimension].lo = *values.atOrAbove(middle + 1);
  return halves;
}

std::optional<Point> ShapeSet::findIn(Box box, size_t& tries) const {
  if (!snap(box)) return std::nullopt;
  for (std::vector<Box> pending = {std::move(box)}; !pending.empty() && tries > 0; --tries) {
    const Box next = std::move(pending.back());
    pending.pop_back();
    if (!mayMeet(next)) continue;
    if (contains(upperCorner(next))) return upperCorner(next);
    if (llvm::all_of(next, [](Interval range) { return range.isPoint(); })) continue;
    auto [lower, upper] = halve(next, widestDimension(next));
    pending.push_back(std::move(lower));
    pending.push_back(std::move(upper));
  }
  return std::nullopt;
}

std::optional<Point> ShapeSet::near(const Point& target) const {
  constexpr size_t kTries = 256;
  Box box = domain_.box();
  for (size_t i = 0; i < box.size(); ++i) box[i].hi = std::clamp(target[i], box[i].lo, box[i].hi);
  size_t tries = kTries;
  return findIn(box, tries);
}

Point ShapeSet::draw(std::mt19937_64& random) const {
  Point point;
  // The standard's distributions differ between libraries, and a plan must not.
  for (const Dimension& dimension : domain_.dimensions) {
    point.push_back(dimension.values.nth(static_cast<int64_t>(random() % dimension.values.count())));
  }
  return point;
}

int64_t ShapeSet::combinations() const {
  int64_t count = 1;
  for (const Dimension& dimension : domain_.dimensions) count = saturatingMul(count, dimension.values.count());
  return count;
}

std::optional<std::vector<Point>> ShapeSet::listAll(size_t most) const {
  const int64_t count = combinations();
  if (count > static_cast<int64_t>(most)) return std::nullopt;
  std::vector<Point> points;
  for (int64_t index = 0; index < count; ++index) {
    Point point;
    int64_t rest = index;
    for (const Dimension& dimension : domain_.dimensions) {
      point.push_back(dimension.values.nth(rest % dimension.values.count()));
      rest /= dimension.values.count();
    }
    if (contains(point)) points.push_back(std::move(point));
  }
  return points;
}

}  // namespace memplan
