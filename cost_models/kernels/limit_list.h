#pragma once

#include <llvm/ADT/DenseMap.h>

#include <string>
#include <vector>

#include "core/graph.h"

namespace memplan {

/// Gathers AllocationProgram::limits. It keeps the first of equal conditions, and none that always holds.
class LimitList {
 public:
  /// `condition` must hold at the shapes where `guard` does. One that the data decides is dropped.
  void require(Expr guard, Expr condition, const Node& node, std::string what);
  /// The node's kernel counts this tensor's elements in 32 bits. A size that the data decides is at its bound.
  /// Of tensors that grow alike, only the largest is kept.
  void requireCountable(Expr guard, const Value& tensor, std::string_view tensorName, const Node& node);

  std::vector<Requirement> take() && { return std::move(limits_); }

 private:
  struct Largest {
    int64_t multiple;
    size_t limit;  ///< Its place in `limits_`.
  };

  std::vector<Requirement> limits_;
  /// By the formula of which the counts are multiples.
  llvm::DenseMap<const ExprNode*, Largest> largest_;
};

}  // namespace memplan
