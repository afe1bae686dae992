#pragma once

#include <string>
#include <vector>

#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// The nodes that do real work on the CPU because the CUDA provider has no kernel for them.
class CpuFallback {
 public:
  /// Takes a graph that is rewritten and placed.
  void add(WorkGraph& graph);
  /// Empty if there are none.
  std::string caveat() const;

 private:
  struct Operator {
    std::string op;
    std::string firstNode;
    int64_t nodes = 0;
  };

  std::vector<Operator> operators_;
};

}  // namespace memplan::ort
