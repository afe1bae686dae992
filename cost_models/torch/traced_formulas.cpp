#include "cost_models/torch/traced_formulas.h"

#include <llvm/ADT/STLExtras.h>

#include "core/error.h"

namespace memplan {
namespace {

Expr combine(const TracedFormula& formula, Dims operands) {
  using Kind = TracedFormula::Kind;
  switch (formula.kind) {
    case Kind::Product:
      return product(operands);
    case Kind::Div:
      // A divisor is a size. It can be 0 or less only at shapes that the model rejects.
      return floorDiv(operands[0], maximum(operands[1], 1));
    case Kind::Min:
      return minimum(operands[0], operands[1]);
    case Kind::Max:
      return maximum(operands[0], operands[1]);
    case Kind::Negative:
      return less(operands[0], 0);
    case Kind::Zero:
      return equal(operands[0], 0);
    default:
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = operands[i] * formula.weights[i];
      return sum(operands) + formula.constant;
  }
}

}  // namespace

std::vector<Expr> bindFormulas(const Trace& trace, const Named<Expr>& dimensions, int64_t later) {
  std::vector<Expr> bound;
  for (const TracedFormula& formula : trace.formulas) {
    if (formula.kind != TracedFormula::Kind::Dimension) {
      Dims operands;
      for (const uint32_t operand : formula.operands) operands.push_back(bound[operand]);
      bound.push_back(combine(formula, std::move(operands)));
      continue;
    }
    const auto named = findNamed(dimensions, formula.dimension);
    const bool grows = formula.dimension == trace.grows;
    if (named == dimensions.end() && !grows)
      throw BadInput("the trace has a dimension that no input has; trace the model again");
    // A decoder of its own starts with one token.
    bound.push_back((named != dimensions.end() ? named->second : 1) + (grows ? later : 0));
  }
  return bound;
}

}  // namespace memplan
