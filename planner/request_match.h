#pragma once

#include "core/domain.h"
#include "core/graph.h"

namespace memplan {

/// A tensor that has the size of a failed request at one input shape.
struct RequestMatch {
  TensorId tensor = kNoTensor;
  Point point;
  int64_t bytes = 0;
};

/// The likeliest first: common image sides, the ends of the ranges, and small or round batches.
std::vector<RequestMatch> matchRequest(const Graph& graph, const Domain& accepted, Interval requestBytes);

}  // namespace memplan
