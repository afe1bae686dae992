#include "core/envelope.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include "core/expr_pool.h"
#include "core/normal_form.h"

namespace memplan {
namespace {

/// Interval arithmetic whose ends are formulas. An empty end is open.
struct Ends {
  std::optional<Expr> lower;
  std::optional<Expr> upper;
};

using Combine = Expr (*)(Expr, Expr);

std::optional<Expr> both(std::optional<Expr> a, std::optional<Expr> b, Combine combine) {
  return a && b ? std::optional(combine(*a, *b)) : std::nullopt;
}

std::optional<Expr> either(std::optional<Expr> a, std::optional<Expr> b, Combine combine) {
  if (a && b) return combine(*a, *b);
  return a ? a : b;
}

bool atLeast(const Ends& ends, int64_t value) { return ends.lower && ends.lower->bounds().lo >= value; }

class EnvelopeBuilder {
 public:
  Ends of(Expr expr) {
    if (!expr.isDataDependent()) return {expr, expr};
    if (const auto known = cache_.find(expr.node()); known != cache_.end()) return known->second;
    Ends ends = derive(*expr.node());
    const Interval bounds = expr.bounds();
    if (!ends.lower && bounds.lo > -kInfinity) ends.lower = bounds.lo;
    if (!ends.upper && bounds.hi < kInfinity) ends.upper = bounds.hi;
    return cache_[expr.node()] = ends;
  }

 private:
  Ends derive(const ExprNode& node) {
    if (node.op == Op::Symbol) {
      const Symbol& symbol = node.pool->symbol(node.onlySymbol);
      return {symbol.lower ? of(*symbol.lower).lower : std::nullopt,
              symbol.upper ? of(*symbol.upper).upper : std::nullopt};
    }
    if (node.op == Op::Sum) return ofSum(node);
    if (node.op == Op::Product) return ofProduct(node);
    if (involvesFloats(node.op)) return {};
    const Ends a = of(node.operands[node.op == Op::Select ? 1 : 0]);
    const Ends b = of(node.operands.back());
    switch (node.op) {
      case Op::Div:
        if (node.operands[1].isConstant()) return {both(a.lower, b.lower, floorDiv), both(a.upper, b.lower, floorDiv)};
        if (!atLeast(a, 0) || !atLeast(b, 0)) return {};
        return {0, both(a.upper, maximum(*b.lower, 1), floorDiv)};
      case Op::Mod:
        if (!atLeast(b, 0)) return {};
        return {0, either(atLeast(a, 0) ? a.upper : std::nullopt, b.upper, minimum)};
      case Op::Min:
        return {both(a.lower, b.lower, minimum), either(a.upper, b.upper, minimum)};
      case Op::Max:
        return {either(a.lower, b.lower, maximum), both(a.upper, b.upper, maximum)};
      case Op::Select:
        if (const Expr condition = node.operands[0]; !condition.isDataDependent() && a.upper && b.upper) {
          return {both(a.lower, b.lower, minimum), select(condition, *a.upper, *b.upper)};
        }
        return {both(a.lower, b.lower, minimum), both(a.upper, b.upper, maximum)};
      default:
        return {};
    }
  }

  Ends ofSum(const ExprNode& node) {
    Ends total = {node.constant, node.constant};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      Ends term = of(node.operands[i]);
      const Expr times = node.coefficients[i];
      if (node.coefficients[i] < 0) std::swap(term.lower, term.upper);
      total = {both(total.lower, both(term.lower, times, operator*), operator+),
               both(total.upper, both(term.upper, times, operator*), operator+)};
    }
    return total;
  }

  /// d * (n // d) is at most n. A Reshape with -1 beside a data-dependent size gives such products.
  std::optional<Expr> upperOfWholeParts(const ExprNode& node) {
    for (const Expr operand : node.operands) {
      const ExprNode* quotient = match(operand, Op::Div);
      if (quotient == nullptr || !quotient->operands[1].isDataDependent()) continue;
      FactoredForm rest = FactoredForm::of(Expr::fromNode(node));
      const FactoredForm divisor = FactoredForm::of(quotient->operands[1]);
      const auto nonNegative = [&](Expr part) { return atLeast(of(part), 0); };
      if (!llvm::all_of(node.operands, nonNegative) || !llvm::all_of(quotient->operands, nonNegative)) continue;
      if (!rest.remove(operand) || divisor.coefficient <= 0) continue;
      if (!llvm::all_of(divisor.factors, [&](Expr factor) { return rest.remove(factor); })) continue;
      return of(rest.build() * floorDiv(quotient->operands[0], divisor.coefficient)).upper;
    }
    return std::nullopt;
  }

  Ends ofProduct(const ExprNode& node) {
    std::optional<Expr> lower = 1;
    std::optional<Expr> magnitude = 1;
    for (const Expr operand : node.operands) {
      const Ends factor = of(operand);
      const bool nonNegative = atLeast(factor, 0);
      lower = nonNegative ? both(lower, factor.lower, operator*) : std::nullopt;
      const auto size = nonNegative ? factor.upper : both(factor.upper, both(0, factor.lower, operator-), maximum);
      magnitude = both(magnitude, size, operator*);
    }
    return {lower, either(magnitude, upperOfWholeParts(node), minimum)};
  }

  llvm::DenseMap<const ExprNode*, Ends> cache_;
};

}  // namespace

std::optional<Expr> upperEnvelope(Expr expr) { return EnvelopeBuilder().of(expr).upper; }

std::optional<Expr> lowerEnvelope(Expr expr) { return EnvelopeBuilder().of(expr).lower; }

std::string unboundedSymbolIn(Expr expr) {
  const Symbol* suspect = nullptr;
  for (const int index : symbolsOf(expr)) {
    const Symbol& symbol = expr.node()->pool->symbol(index);
    if (!symbol.dataDependent) continue;
    if (!symbol.upper) return symbol.boundAlias.empty() ? symbol.name : symbol.boundAlias;
    if (!upperEnvelope(*symbol.upper)) return unboundedSymbolIn(*symbol.upper);
    if (suspect == nullptr || !symbol.lower) suspect = &symbol;
  }
  return suspect != nullptr ? suspect->name : "";
}

}  // namespace memplan
