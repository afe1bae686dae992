#include "onnx_import/output_bounds.h"

#include <fmt/core.h>

#include "core/envelope.h"
#include "onnx_import/inputs/axis_roles.h"

namespace memplan {
namespace {

struct SymbolLimit {
  int symbol;
  Expr most;
};

/// What `size <= limit` implies for the one unbounded symbol in it, by undoing each step from the outside.
std::optional<SymbolLimit> solveForSymbol(Expr size, Expr limit) {
  if (!size.isDataDependent()) return std::nullopt;
  const ExprNode& node = *size.node();
  if (node.op == Op::Symbol) return SymbolLimit{node.onlySymbol, limit};
  if (node.op == Op::Div && node.operands[1].constant() > 0) {
    return solveForSymbol(node.operands[0], (limit + 1) * node.operands[1] - 1);
  }
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Expr part = node.operands[i];
    if (upperEnvelope(part)) continue;
    if (node.op == Op::Max) return solveForSymbol(part, limit);
    if (node.op != Op::Sum || node.coefficients[i] < 0) break;
    const auto rest = lowerEnvelope(size - part * node.coefficients[i]);
    return rest ? solveForSymbol(part, floorDiv(limit - *rest, node.coefficients[i])) : std::nullopt;
  }
  return std::nullopt;
}

/// Bounds go by name, so one that is derived for a size would also cap any other size of that name.
bool hasNameOfItsOwn(const ExprPool& pool, int symbol) {
  for (size_t other = 0; other < pool.symbolCount(); ++other) {
    if (static_cast<int>(other) != symbol && pool.symbol(other).name == pool.symbol(symbol).name) return false;
  }
  return true;
}

struct OpenAxis {
  std::string name;
  Expr size;
  int symbol;
};

/// An axis is listed once for each of its names, the friendlier first.
std::vector<OpenAxis> findOpenAxes(const Graph& graph) {
  std::vector<OpenAxis> found;
  for (const TensorId id : graph.main.outputs) {
    const Tensor& output = graph.tensors[id];
    for (size_t axis = 0; axis < output.rank(); ++axis) {
      const Expr size = output.shape[axis];
      const auto solved = upperEnvelope(size) ? std::nullopt : solveForSymbol(size, 0);
      if (!solved || !hasNameOfItsOwn(*size.node()->pool, solved->symbol)) continue;
      const bool declared = output.declared && output.declared->size() == output.rank();
      const std::string name = declared ? (*output.declared)[axis].name : "";
      if (!isPlaceholderName(name) && !isGeneratedName(name)) found.push_back({name, size, solved->symbol});
      found.push_back({fmt::format("{}[{}]", output.name, axis), size, solved->symbol});
    }
  }
  return found;
}

}  // namespace

std::vector<DerivedBound> deriveBoundsFromOutputs(const Graph& graph, const std::map<std::string, Expr>& bounds) {
  std::vector<DerivedBound> derived;
  for (const OpenAxis& axis : findOpenAxes(graph)) {
    const auto given = bounds.find(axis.name);
    if (given == bounds.end()) continue;
    derived.push_back(
        {axis.name, axis.size.node()->pool->symbol(axis.symbol).name, solveForSymbol(axis.size, given->second)->most});
  }
  return derived;
}

void suggestOutputsAsBounds(const Graph& graph, ExprPool& pool) {
  for (const OpenAxis& axis : findOpenAxes(graph)) {
    if (pool.symbol(axis.symbol).boundAlias.empty()) pool.setBoundAlias(axis.symbol, axis.name);
  }
}

}  // namespace memplan
