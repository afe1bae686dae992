#include "planner/buckets/demands.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

struct SideGroup {
  Interval sides;
  int64_t count = 0;
  double sum = 0;
};

std::vector<SideGroup> groupSides(const IntSet& asked, const IntSet& accepted, int64_t most) {
  const int64_t count = accepted.count();
  std::vector<int64_t> ends;
  auto piece = accepted.intervals().begin();
  for (int64_t group = 1, groups = std::min(count, most), before = 0; group <= groups; ++group) {
    const auto index = static_cast<int64_t>(static_cast<__int128>(count) * group / groups) - 1;
    for (; index >= before + piece->count(); ++piece) before += piece->count();
    ends.push_back(piece->lo + index - before);
  }
  ends.push_back(kInfinity);

  std::vector<SideGroup> groups;
  auto end = ends.begin();
  for (Interval rest : asked.intervals()) {
    while (rest.lo <= rest.hi) {
      if (groups.empty() || rest.lo > *end) groups.push_back({Interval::of(rest.lo)});
      while (rest.lo > *end) ++end;
      const Interval taken{rest.lo, std::min(rest.hi, *end)};
      groups.back().sides.hi = taken.hi;
      groups.back().count += taken.count();
      groups.back().sum += static_cast<double>(taken.count()) * static_cast<double>(taken.lo + taken.hi) / 2;
      rest.lo = taken.hi + 1;
    }
  }
  return groups;
}

void sortUniqueSides(std::vector<int64_t>& sides) {
  llvm::sort(sides);
  sides.erase(std::unique(sides.begin(), sides.end()), sides.end());
  sides.shrink_to_fit();
}

}  // namespace

std::vector<SizeGroup> sizesOfRange(const BucketSpace& asked, const BucketSpace& accepted) {
  const int64_t most = asked.heights().count() > 1 && asked.widths().count() > 1 ? 64 : 1 << 16;
  const std::vector<SideGroup> widths = groupSides(asked.widths(), accepted.widths(), most);
  std::vector<SizeGroup> groups;
  for (const SideGroup& height : groupSides(asked.heights(), accepted.heights(), most)) {
    for (const SideGroup& width : widths) {
      const Extent size{height.sides.hi, width.sides.hi};
      const Extent least{height.sides.lo, width.sides.lo};
      if (asked.accepts(size) || asked.accepts(least))
        groups.push_back({size, least, checkedMul(height.count, width.count), height.sum * width.sum});
    }
  }
  return groups;
}

FitFrontier::FitFrontier(std::vector<int64_t> heights, std::vector<int64_t> widths,
                         const std::function<bool(Extent)>& fits)
    : heights_(std::move(heights)), widths_(std::move(widths)), fittingWidths_(heights_.size(), widths_.size()) {
  if (!heights_.empty() && !fits({heights_.back(), widths_.back()}))
    settle(0, heights_.size(), 0, widths_.size(), fits);
}

void FitFrontier::settle(size_t first, size_t end, size_t least, size_t most, const std::function<bool(Extent)>& fits) {
  if (first == end) return;
  const size_t middle = first + (end - first) / 2;
  const auto open = llvm::makeArrayRef(widths_).slice(least, most - least);
  const auto* failing = llvm::partition_point(open, [&](int64_t width) { return fits({heights_[middle], width}); });
  fittingWidths_[middle] = least + (failing - open.begin());
  settle(first, middle, fittingWidths_[middle], most, fits);
  settle(middle + 1, end, least, fittingWidths_[middle], fits);
}

bool FitFrontier::fits(Extent bucket) const {
  const size_t count = fittingWidths_[llvm::lower_bound(heights_, bucket.height) - heights_.begin()];
  return count > 0 && bucket.width <= widths_[count - 1];
}

LayoutProblem sidesFor(const BucketSpace& space, const std::vector<SizeGroup>& sizes) {
  LayoutProblem problem;
  for (const SizeGroup& group : sizes) {
    if (const auto padded = space.padded(group.size)) {
      problem.heights.push_back(padded->height);
      problem.widths.push_back(padded->width);
    }
  }
  // A constraint, such as that the two sides be equal, can call for a side that no sample has.
  const auto complete = [&](std::vector<int64_t>& sides, const IntSet& values) {
    constexpr int64_t kMostSides = 4096;
    if (!space.domain().constraints.empty() && !sides.empty() && values.count() <= kMostSides) {
      const IntSet above = values.within({*std::min_element(sides.begin(), sides.end()), kInfinity});
      for (const Interval piece : above.intervals())
        for (int64_t side = piece.lo; side <= piece.hi; ++side) sides.push_back(side);
    }
    sortUniqueSides(sides);
  };
  complete(problem.heights, space.heights());
  complete(problem.widths, space.widths());
  return problem;
}

Reach::Reach(const LayoutProblem& problem) {
  for (const int64_t height : llvm::reverse(problem.heights)) {
    for (const int64_t width : llvm::reverse(problem.widths)) {
      if (!corners_.empty() && width <= corners_.back().width) break;
      if (problem.allows({height, width})) corners_.push_back({height, width});
    }
  }
}

bool Reach::holds(Extent size) const {
  const auto wideEnough = llvm::partition_point(corners_, [&](Extent corner) { return corner.width < size.width; });
  return wideEnough != corners_.end() && wideEnough->holds(size);
}

void mergeDemands(std::vector<Demand>& demands) {
  llvm::sort(demands, [](const Demand& a, const Demand& b) { return a.size < b.size; });
  size_t kept = 0;
  for (const Demand demand : demands) {
    if (kept > 0 && demands[kept - 1].size == demand.size) {
      demands[kept - 1].weight += demand.weight;
    } else {
      demands[kept++] = demand;
    }
  }
  demands.resize(kept);
}

}  // namespace memplan
