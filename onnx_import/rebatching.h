#pragma once

#include <llvm/ADT/StringMap.h>

#include <optional>
#include <set>

#include "core/graph.h"

namespace memplan {

/// An export with a fixed batch holds that batch in the constant sizes of Reshape and Resize. This gives the sizes that
/// an export at another batch would hold, where the batch is a tensor's outermost axis and so must stay outermost.
class Rebatching {
 public:
  /// `original` is the graph at the file's own sizes. Only the batch may have changed since.
  explicit Rebatching(const Graph& original);

  /// The input of the node that holds its result's sizes, if it has one.
  static std::optional<size_t> sizesSlot(const Node& node);
  /// Nothing where `sizes` may stay as they are, or where the batch is not outermost in `data`.
  std::optional<Tensor> rebatch(const Node& node, const Tensor& data, const Tensor& sizes);
  bool hasRebatched(const Node& node) const { return nodes_.contains(node.name); }

 private:
  llvm::StringMap<Dims> originalShapes_;
  std::set<std::string> nodes_;
};

}  // namespace memplan
