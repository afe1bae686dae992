#pragma once

#include "core/int_set.h"
#include "planner/buckets/layout.h"
#include "planner/solver/solver.h"

/// Asks for a size that no bucket holds. Impossible is the proof of coverage; Possible gives its height and width.
namespace memplan {

/// Among every height with every width.
SolverAnswer findUncovered(Solver& solver, const IntSet& heights, const IntSet& widths,
                           const std::vector<Extent>& buckets);
/// Among `sizes` and all that lie within one of them.
SolverAnswer findUncovered(Solver& solver, std::vector<Extent> sizes, const std::vector<Extent>& buckets);

}  // namespace memplan
