#pragma once

#include "core/graph.h"

namespace memplan {

/// Roughly the arithmetic of one run: the multiply-adds of products, convolutions and attention, and one step for each
/// element that any other node writes. A loop's body counts once.
Expr estimateWork(const Graph& graph);

}  // namespace memplan
