#pragma once

#include <limits>

#include "planner/buckets/layout.h"

namespace memplan {

constexpr double kUncovered = std::numeric_limits<double>::infinity();

/// A place on a CornerGrid, row by row.
using Corner = uint32_t;

/// A layout problem on a grid small enough to price every corner at once.
struct CornerGrid {
  struct Cell {
    uint32_t row;
    uint32_t column;
    double weight;
  };

  std::vector<int64_t> heights;
  std::vector<int64_t> widths;
  std::vector<Cell> cells;    ///< The demands.
  std::vector<double> costs;  ///< By corner. They never fall along a row or a column.
  std::vector<bool> allowed;

  /// Keeps the `lines` sides of each axis that lose least, and those of `keep`. Demands move up to the next line, so
  /// a layout on the grid holds the real ones.
  static CornerGrid roundedUp(const LayoutProblem& problem, size_t lines, const std::vector<Extent>& keep);
  /// Demands move down and every corner is allowed, so no real layout costs less than the best on this grid.
  static CornerGrid roundedDown(const LayoutProblem& problem, size_t lines);

  bool isWhole(const LayoutProblem& problem) const { return heights == problem.heights && widths == problem.widths; }
  Corner cornerOf(const Cell& cell) const { return cell.row * widths.size() + cell.column; }
  Extent extentOf(Corner corner) const { return {heights[corner / widths.size()], widths[corner % widths.size()]}; }
  std::vector<Extent> extentsOf(const std::vector<Corner>& corners) const;
  std::vector<Corner> cornersAt(const std::vector<Extent>& extents) const;

  /// For each cell, the cost of the cheapest of `corners` that holds it, or `otherwise`.
  std::vector<double> pricesUnder(const std::vector<Corner>& corners, double otherwise) const;
  /// For each corner, what its bucket would save the cells that now pay `prices`. Adds the effort to `work`.
  std::vector<double> gainsAt(const std::vector<double>& prices, int64_t& work) const;
};

}  // namespace memplan
