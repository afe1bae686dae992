#pragma once

#include "cli/json_writer.h"
#include "core/evaluator.h"
#include "core/graph.h"

namespace memplan {

/// Every tensor of a graph with its shape as formulas, and as numbers where a point is given.
class TensorTable {
 public:
  /// With a point, tensors of branches that do not run there are left out.
  TensorTable(const Graph& graph, const std::optional<Point>& point);

  /// Weights are left out.
  std::string text() const;
  /// "tensors" and "definitions".
  void write(JsonWriter& json) const;

 private:
  struct Row {
    const Tensor* tensor;
    /// A size that the data decides is at its bound; empty where it has none.
    std::vector<std::optional<Expr>> sizes;
    std::optional<std::vector<int64_t>> numbers;
  };

  std::vector<Row> rows_;
};

}  // namespace memplan
