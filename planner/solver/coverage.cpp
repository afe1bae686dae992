#include "planner/solver/coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "planner/solver/smt_text.h"

namespace memplan {
namespace {

std::string smtWithinAny(const std::vector<Extent>& corners) {
  std::vector<std::string> each;
  each.reserve(corners.size());
  for (const Extent corner : corners)
    each.push_back(fmt::format("(and (<= h {}) (<= w {}))", corner.height, corner.width));
  return smtJoin("or", each, "false");
}

SolverAnswer findOutside(Solver& solver, const std::string& sizes, const std::vector<Extent>& buckets) {
  return solver.check({"h", "w"}, fmt::format("(and {} (not {}))", sizes, smtWithinAny(buckets)));
}

}  // namespace

SolverAnswer findUncovered(Solver& solver, const IntSet& heights, const IntSet& widths,
                           const std::vector<Extent>& buckets) {
  // Coverage of a side's hull is the same claim as of its values, and far shorter for a stepped range.
  return findOutside(solver, fmt::format("(and {} {})", smtWithin("h", heights.hull()), smtWithin("w", widths.hull())),
                     buckets);
}

SolverAnswer findUncovered(Solver& solver, std::vector<Extent> sizes, const std::vector<Extent>& buckets) {
  std::sort(sizes.begin(), sizes.end(), std::greater<>());
  std::vector<Extent> outermost;
  for (const Extent size : sizes)
    if (outermost.empty() || !outermost.back().holds(size)) outermost.push_back(size);
  return findOutside(solver, smtWithinAny(outermost), buckets);
}

}  // namespace memplan
