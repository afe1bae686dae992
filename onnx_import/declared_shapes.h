#pragma once

#include "core/graph.h"

/// What the file declares, held against what the rules derive.
namespace memplan {

/// A warning if some declared shape is wrong.
std::optional<std::string> checkDeclaredShapes(const Graph& graph);

/// Rewrites the fixed sizes that the file declares as an export at the new sizes would.
void redeclareShapes(Graph& graph);

/// The nodes of a resized graph that hold one of the `original` graph's sizes as a constant.
std::vector<const Node*> findBakedSizes(const Graph& original, const Graph& resized);

}  // namespace memplan
