#pragma once

#include "planner/buckets/corner_search.h"

/// Give each cell any price. A layout then costs at least the sum of the prices, less the gains of the `count` corners
/// that gain most at those prices. The volume algorithm looks for the prices that make this bound highest.
namespace memplan {

/// No layout of `count` corners costs less. `known` is the cost of some layout, or more.
double lagrangianBound(const CornerGrid& grid, size_t count, double known);

/// The same bound, raised by branching on corners while the effort lasts. `search` gets the layouts found on the way.
double boundAndImprove(const CornerGrid& grid, size_t count, CornerSearch& search);

}  // namespace memplan
