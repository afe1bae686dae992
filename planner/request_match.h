#pragma once

#include "core/domain.h"
#include "core/graph.h"

namespace memplan {

struct RequestQuery {
  Interval bytes;
  std::string node;  ///< As the runtime names it, perhaps after a fusion; empty for none.
  bool weightsOnly = false;
};

/// Something that has the size of a failed request at one input shape.
struct RequestMatch {
  enum class Kind : uint8_t { Activation, Weight, Workspace };

  Kind kind = Kind::Activation;
  TensorId tensor = kNoTensor;  ///< For a workspace, the convolution's output.
  Point point;                  ///< Empty for a weight.
  int64_t bytes = 0;
};

struct RequestMatches {
  /// The named node's first, and then the likeliest: common image sides, the ends of the ranges, round batches.
  std::vector<RequestMatch> matches;
  const Node* node = nullptr;  ///< The named one, if the graph has it.
  bool isComplete = true;      ///< False where the ranges were too wide to rule out more.
};

/// Every tensor size that the ranges allow to match is solved for, with one shape each.
RequestMatches matchRequest(const Graph& graph, const Domain& accepted, const RequestQuery& query);

}  // namespace memplan
