#pragma once

#include <map>
#include <string>

#include "core/expr_pool.h"
#include "core/graph.h"

/// A user knows how long a model's audio may be, but not the tensor deep in the graph that counts its frames.
/// So where an output's axis grows with one unbounded size, --bound takes that axis in place of the size: by the file's
/// name for it, or as OUTPUT[AXIS].
namespace memplan {

struct DerivedBound {
  std::string axis;  ///< As the user named it.
  std::string size;  ///< The data-dependent symbol's name.
  Expr most;
};

/// What those of `bounds` that name such an axis imply for the sizes behind them.
std::vector<DerivedBound> deriveBoundsFromOutputs(const Graph& graph, const std::map<std::string, Expr>& bounds);
/// Makes errors ask for a bound on such an axis.
void suggestOutputsAsBounds(const Graph& graph, ExprPool& pool);

}  // namespace memplan
