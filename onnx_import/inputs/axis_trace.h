#pragma once

#include <llvm/ADT/StringMap.h>

#include "core/domain.h"
#include "onnx_import/source_model.h"

namespace memplan {

/// Follows an input's axes through the graph, to the first node whose operator gives them a meaning.
class AxisTracer {
 public:
  explicit AxisTracer(const SourceGraph& graph);

  /// A role for each axis. Empty if no convolution, pool or recurrent layer is reached.
  std::vector<AxisRole> rolesOf(const std::string& input, size_t rank) const;

 private:
  /// For each axis of a tensor, the input's axis that it carries, or -1.
  using Carried = std::vector<int>;

  void index(const SourceGraph& graph);
  std::optional<Carried> passThrough(const SourceNode& node, Carried axes, bool isFirstInput) const;
  std::vector<AxisRole> rolesAt(const SourceNode& node, size_t rank) const;
  std::vector<int64_t> axesOf(const SourceNode& node) const;
  const Value* weight(const SourceNode& node, size_t index) const;

  llvm::StringMap<std::vector<const SourceNode*>> consumers_;
  llvm::StringMap<const Value*> weights_;
};

}  // namespace memplan
