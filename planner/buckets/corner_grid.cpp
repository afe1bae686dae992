#include "planner/buckets/corner_grid.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "planner/buckets/line_layout.h"

namespace memplan {
namespace {

uint32_t lineAtOrAbove(const std::vector<int64_t>& lines, int64_t side) {
  return llvm::lower_bound(lines, side) - lines.begin();
}

uint32_t lineAtOrBelow(const std::vector<int64_t>& lines, int64_t side) {
  return llvm::upper_bound(lines, side) - lines.begin() - 1;
}

/// The `count` of `sides` that the demands are, in sum, least far from. It is the one-dimensional problem again.
std::vector<int64_t> keyLines(const LayoutProblem& problem, int64_t Extent::*axis, std::vector<int64_t> sides,
                              size_t count, bool up) {
  if (sides.size() <= count) return sides;
  std::vector<double> weights(sides.size());
  for (const Demand& demand : problem.demands) weights[lineAtOrAbove(sides, demand.size.*axis)] += demand.weight;
  if (!up) {
    std::reverse(sides.begin(), sides.end());
    std::reverse(weights.begin(), weights.end());
  }
  std::vector<double> distances;
  distances.reserve(sides.size());
  for (const int64_t side : sides) distances.push_back(static_cast<double>(std::abs(side - sides.front())));
  LineSplitter splitter(weights, std::move(distances));
  for (size_t i = 0; i < count; ++i) splitter.addRun();
  std::vector<int64_t> lines;
  for (const size_t end : splitter.ends()) lines.push_back(sides[end]);
  llvm::sort(lines);
  return lines;
}

void fillGrid(CornerGrid& grid, const LayoutProblem& problem, bool up) {
  const size_t columns = grid.widths.size();
  const auto lineOf = up ? lineAtOrAbove : lineAtOrBelow;
  std::vector<double> weights(grid.heights.size() * columns);
  for (const auto& [size, weight] : problem.demands)
    weights[lineOf(grid.heights, size.height) * columns + lineOf(grid.widths, size.width)] += weight;
  for (Corner corner = 0; corner < weights.size(); ++corner) {
    const auto row = static_cast<uint32_t>(corner / columns);
    const auto column = static_cast<uint32_t>(corner % columns);
    if (weights[corner] > 0) grid.cells.push_back({row, column, weights[corner]});
    grid.allowed.push_back(!up || problem.allows(grid.extentOf(corner)));
    grid.costs.push_back(std::max({problem.cost(grid.extentOf(corner)), column > 0 ? grid.costs[corner - 1] : 0,
                                   row > 0 ? grid.costs[corner - columns] : 0}));
  }
}

}  // namespace

CornerGrid CornerGrid::roundedUp(const LayoutProblem& problem, size_t lines, const std::vector<Extent>& keep) {
  const auto linesOf = [&](int64_t Extent::*axis, const std::vector<int64_t>& sides) {
    std::vector<int64_t> chosen = keyLines(problem, axis, sides, lines, /*up=*/true);
    for (const Extent kept : keep) chosen.push_back(kept.*axis);
    llvm::sort(chosen);
    chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
    return chosen;
  };
  CornerGrid grid{linesOf(&Extent::height, problem.heights), linesOf(&Extent::width, problem.widths)};
  fillGrid(grid, problem, /*up=*/true);
  return grid;
}

CornerGrid CornerGrid::roundedDown(const LayoutProblem& problem, size_t lines) {
  CornerGrid grid{keyLines(problem, &Extent::height, problem.heights, lines, /*up=*/false),
                  keyLines(problem, &Extent::width, problem.widths, lines, /*up=*/false)};
  fillGrid(grid, problem, /*up=*/false);
  return grid;
}

std::vector<Extent> CornerGrid::extentsOf(const std::vector<Corner>& corners) const {
  std::vector<Extent> extents;
  extents.reserve(corners.size());
  for (const Corner corner : corners) extents.push_back(extentOf(corner));
  return extents;
}

std::vector<Corner> CornerGrid::cornersAt(const std::vector<Extent>& extents) const {
  std::vector<Corner> corners;
  corners.reserve(extents.size());
  for (const Extent extent : extents)
    corners.push_back(cornerOf({lineAtOrAbove(heights, extent.height), lineAtOrAbove(widths, extent.width), 0}));
  return corners;
}

std::vector<double> CornerGrid::pricesUnder(const std::vector<Corner>& corners, double otherwise) const {
  const size_t columns = widths.size();
  std::vector<double> cheapest(costs.size() + columns, otherwise);
  for (const Corner corner : corners) cheapest[corner] = costs[corner];
  for (size_t row = heights.size(); row-- > 0;) {
    double toTheRight = otherwise;
    for (size_t at = (row + 1) * columns; at-- > row * columns;)
      cheapest[at] = toTheRight = std::min({toTheRight, cheapest[at], cheapest[at + columns]});
  }
  std::vector<double> prices;
  prices.reserve(cells.size());
  for (const Cell& cell : cells) prices.push_back(cheapest[cornerOf(cell)]);
  return prices;
}

std::vector<double> CornerGrid::gainsAt(const std::vector<double>& prices, int64_t& work) const {
  struct Change {
    double weight = 0;
    double paid = 0;
  };
  const size_t columns = widths.size();
  // In each row a cell gains from one run of corners, which only shrinks from row to row.
  std::vector<Change> changes(heights.size() * (columns + 1));
  for (size_t i = 0; i < cells.size(); ++i) {
    const Cell cell = cells[i];
    const double price = prices[i];
    const double paid = cell.weight * price;
    const double* rowCosts = &costs[cell.row * columns];
    size_t end = std::lower_bound(rowCosts + cell.column, rowCosts + columns, price) - rowCosts;
    size_t row = cell.row;
    for (; row < heights.size() && rowCosts[cell.column] < price; ++row, rowCosts += columns) {
      while (rowCosts[end - 1] >= price) --end;
      Change* rowChanges = &changes[row * (columns + 1)];
      rowChanges[cell.column].weight += cell.weight;
      rowChanges[cell.column].paid += paid;
      rowChanges[end].weight -= cell.weight;
      rowChanges[end].paid -= paid;
    }
    work += static_cast<int64_t>(row - cell.row) + 8;
  }
  std::vector<double> gains(costs.size());
  for (size_t row = 0; row < heights.size(); ++row) {
    Change sum;
    for (size_t column = 0; column < columns; ++column) {
      sum.weight += changes[row * (columns + 1) + column].weight;
      sum.paid += changes[row * (columns + 1) + column].paid;
      gains[row * columns + column] = sum.weight > 0 ? sum.paid - sum.weight * costs[row * columns + column] : 0;
    }
  }
  work += 2 * std::ssize(costs);
  return gains;
}

}  // namespace memplan
