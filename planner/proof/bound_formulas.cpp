#include "planner/proof/bound_formulas.h"

#include "core/expr_node.h"
#include "planner/solver/smt_text.h"

namespace memplan {

BoundFormulas::BoundFormulas(llvm::ArrayRef<Expr> roots) {
  for (const Expr root : roots) uppers_.push_back(maximum(endsOf(root).hi, 0));
  for (const ExprNode* node : reachableNodes(uppers_)) {
    if (node->op != Op::Symbol) continue;
    Factor& factor = factors_[node->onlySymbol / 2];
    (node->onlySymbol % 2 == 0 ? factor.needsLow : factor.needsHigh) = true;
  }
  evaluator_.emplace(uppers_);
}

std::vector<int64_t> BoundFormulas::evaluate(llvm::ArrayRef<Interval> factorEnds) const {
  Point ends;
  ends.reserve(2 * factorEnds.size());
  for (const Interval range : factorEnds) ends.insert(ends.end(), {range.lo, range.hi});
  return evaluator_->at(ends);
}

BoundFormulas::Ends BoundFormulas::endsOf(Expr expr) {
  if (expr.isConstant()) return {expr, expr};
  if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second;
  const ExprNode& node = *expr.node();
  // Sizes that differ only in scale share their factor.
  const bool isScaled = node.op == Op::Sum && node.operands.size() == 1;
  const Ends ends = involvesFloats(node.op)                                             ? addFactor(expr, false)
                    : node.onlySymbol != kSeveralSymbols && !isScaled && isLinear(expr) ? addFactor(expr, true)
                                                                                        : derive(node);
  return known_[&node] = ends;
}

BoundFormulas::Ends BoundFormulas::addFactor(Expr expr, bool linear) {
  factors_.push_back({expr, linear});
  const Expr lo = pool_.addUntabulated(expr.bounds());
  return {lo, pool_.addUntabulated(expr.bounds())};
}

BoundFormulas::Ends BoundFormulas::multiply(const Ends& a, const Ends& b) {
  if (a.lo.bounds().lo >= 0 && b.lo.bounds().lo >= 0) return {a.lo * b.lo, a.hi * b.hi};
  const Expr corners[] = {a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi};
  return {minimum(minimum(corners[0], corners[1]), minimum(corners[2], corners[3])),
          maximum(maximum(corners[0], corners[1]), maximum(corners[2], corners[3]))};
}

BoundFormulas::Ends BoundFormulas::divide(Op op, const Ends& a, const Ends& b) {
  if (op == Op::Div && b.lo == b.hi) return {floorDiv(a.lo, b.lo), floorDiv(a.hi, b.lo)};
  // The simplifier may cancel a divisor that is 0, so it is given none.
  const Expr least = maximum(b.lo, 1);
  const Expr most = maximum(b.hi, 1);
  const Expr positive = lessEqual(1, b.lo);
  if (op == Op::Div) {
    const Expr magnitude = maximum(a.hi, -a.lo);
    const Expr zero = logicalAnd(equal(b.lo, 0), equal(b.hi, 0));
    const Expr wide = select(zero, 0, magnitude);
    if (a.lo.bounds().lo >= 0 && positive == 1) return {floorDiv(a.lo, most), floorDiv(a.hi, least)};
    return {select(positive, minimum(floorDiv(a.lo, least), floorDiv(a.lo, most)), -wide),
            select(positive, maximum(floorDiv(a.hi, least), floorDiv(a.hi, most)), wide)};
  }
  const Expr onePeriod =
      logicalAnd(logicalAnd(positive, equal(b.lo, b.hi)), equal(floorDiv(a.lo, least), floorDiv(a.hi, least)));
  return {select(onePeriod, floorMod(a.lo, least), minimum(b.lo + 1, 0)),
          select(onePeriod, floorMod(a.hi, least), most - 1)};
}

BoundFormulas::Ends BoundFormulas::derive(const ExprNode& node) {
  llvm::SmallVector<Ends, 4> operands;
  for (const Expr operand : node.operands) operands.push_back(endsOf(operand));
  const Ends a = operands.front();
  const Ends b = operands.back();
  switch (node.op) {
    case Op::Sum: {
      Dims lows = {node.constant};
      Dims highs = lows;
      for (size_t i = 0; i < operands.size(); ++i) {
        const int64_t times = node.coefficients[i];
        lows.push_back((times > 0 ? operands[i].lo : operands[i].hi) * times);
        highs.push_back((times > 0 ? operands[i].hi : operands[i].lo) * times);
      }
      return {sum(lows), sum(highs)};
    }
    case Op::Product: {
      Ends total = a;
      for (size_t i = 1; i < operands.size(); ++i) total = multiply(total, operands[i]);
      return total;
    }
    case Op::Div:
    case Op::Mod:
      return divide(node.op, a, b);
    case Op::Min:
      return {minimum(a.lo, b.lo), minimum(a.hi, b.hi)};
    case Op::Max:
      return {maximum(a.lo, b.lo), maximum(a.hi, b.hi)};
    case Op::AtMostZero:
      return {lessEqual(a.hi, 0), lessEqual(a.lo, 0)};
    case Op::IsZero:
      return {logicalAnd(lessEqual(0, a.lo), lessEqual(a.hi, 0)), logicalAnd(lessEqual(a.lo, 0), lessEqual(0, a.hi))};
    default: {
      const Ends& chosen = operands[1];
      const Expr surely = logicalOr(lessEqual(1, a.lo), lessEqual(a.hi, -1));
      const Expr never = logicalAnd(lessEqual(0, a.lo), lessEqual(a.hi, 0));
      return {select(surely, chosen.lo, select(never, b.lo, minimum(chosen.lo, b.lo))),
              select(surely, chosen.hi, select(never, b.hi, maximum(chosen.hi, b.hi)))};
    }
  }
}

}  // namespace memplan
