// The rewrite rules behind each function of expr.h.
#include "core/expr.h"

#include <numeric>

#include "core/expr_pool.h"
#include "core/normal_form.h"

namespace memplan {
namespace {

/// Constants beyond this mean "no end" (a Slice to INT64_MAX), and take no part in differences.
constexpr int64_t kHuge = int64_t{1} << 56;

Expr make(Op op, std::initializer_list<Expr> operands) { return ExprPool::intern({.op = op, .operands = operands}); }

bool isHuge(Expr expr) { return expr.isConstant() && (expr.value() > kHuge || expr.value() < -kHuge); }

bool hasOperand(Expr expr, Op op, Expr operand) {
  const ExprNode* node = match(expr, op);
  return node != nullptr && llvm::is_contained(node->operands, operand);
}

bool provablyAtMost(Expr a, Expr b) {
  if (a == b || a.bounds().hi <= b.bounds().lo) return true;
  if (hasOperand(a, Op::Min, b) || hasOperand(b, Op::Max, a)) return true;
  return !isHuge(a) && !isHuge(b) && (a - b).bounds().hi <= 0;
}

Expr makeCommutative(Op op, Expr a, Expr b) {
  const bool swap = a.isConstant() || (!b.isConstant() && b.node()->id < a.node()->id);
  return swap ? make(op, {b, a}) : make(op, {a, b});
}

std::optional<int64_t> constantDivisor(Expr expr, Op op) {
  const ExprNode* node = match(expr, op);
  return node != nullptr ? node->operands[1].constant() : std::nullopt;
}

/// Rewrites x % c as x - c * (x // c) where that cancels terms: x + (-x) % 7 is 7 * ((x + 6) // 7).
Expr buildSum(const LinearForm& form) {
  if (form.terms.size() < 2) return form.build();
  for (const auto& term : form.terms) {
    const auto divisor = constantDivisor(term.expr, Op::Mod);
    if (!divisor) continue;
    const Expr dividend = term.expr.node()->operands[0];
    LinearForm rewritten = form;
    rewritten.add(term.expr, -term.coefficient);
    rewritten.add(dividend, term.coefficient);
    rewritten.add(floorDiv(dividend, *divisor), checkedMul(-term.coefficient, *divisor));
    if (rewritten.terms.size() < form.terms.size()) return buildSum(rewritten);
  }
  return form.build();
}

Expr divideByConstant(Expr dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  const LinearForm form = LinearForm::of(dividend);
  LinearForm whole = LinearForm::of(floorQuotient(form.constant, divisor));
  LinearForm rest = LinearForm::of(floorRemainder(form.constant, divisor));
  for (const auto& term : form.terms) {
    if (term.coefficient % divisor == 0) {
      whole.add(term.expr, term.coefficient / divisor);
    } else {
      rest.terms.push_back(term);
    }
  }
  if (rest.terms.empty()) return whole.build();

  const int64_t common = std::gcd(rest.commonDivisor(), divisor);
  divisor /= common;
  rest.constant /= common;
  for (auto& term : rest.terms) term.coefficient /= common;

  const auto& first = rest.terms.front();
  const auto inner = constantDivisor(first.expr, Op::Div);
  if (llvm::all_of(rest.terms, [](const auto& term) { return term.coefficient < 0; })) {
    whole.add(floorDiv(divisor - 1 - rest.build(), divisor), -1);
  } else if (rest.terms.size() == 1 && first.coefficient == 1 && inner && saturatingMul(*inner, divisor) < kHuge) {
    whole.add(floorDiv(first.expr.node()->operands[0] + rest.constant * *inner, *inner * divisor), 1);
  } else {
    whole.add(make(Op::Div, {rest.build(), divisor}), 1);
  }
  return whole.build();
}

Expr remainderByConstant(Expr dividend, int64_t divisor) {
  const LinearForm form = LinearForm::of(dividend);
  LinearForm rest = LinearForm::of(floorRemainder(form.constant, divisor));
  for (const auto& term : form.terms) {
    const auto inner = constantDivisor(term.expr, Op::Mod);
    const bool redundant = inner && *inner % divisor == 0;
    rest.add(redundant ? term.expr.node()->operands[0] : term.expr, term.coefficient % divisor);
  }
  const Expr reduced = rest.build();
  if (reduced.isConstant()) return floorRemainder(reduced.value(), divisor);
  const Interval quotient = floorQuotient(reduced.bounds(), Interval::of(divisor));
  if (quotient.isPoint()) return reduced - Expr(quotient.lo) * divisor;
  return make(Op::Mod, {reduced, divisor});
}

/// Divides both by their common factors; with `onlyPositive`, by those that are never 0.
void cancel(Expr& a, Expr& b, bool onlyPositive) {
  if (a.isConstant() || b.isConstant()) return;
  FactoredForm left = FactoredForm::of(a);
  FactoredForm right = FactoredForm::of(b);
  const size_t before = left.factors.size();
  for (const Expr factor : Dims(left.factors)) {
    if ((!onlyPositive || factor.bounds().lo > 0) && right.remove(factor)) left.remove(factor);
  }
  const int64_t common = std::gcd(left.coefficient, right.coefficient);
  if (common <= 1 && left.factors.size() == before) return;
  left.coefficient /= common;
  right.coefficient /= common;
  a = left.build();
  b = right.build();
}

}  // namespace

Interval Expr::bounds() const { return node_ != nullptr ? node_->bounds : Interval::of(value_); }

bool Expr::isDataDependent() const { return node_ != nullptr && node_->dataDependent; }

Expr operator+(Expr a, Expr b) {
  if (a.isConstant() && b.isConstant()) return checkedAdd(a.value(), b.value());
  return sum({a, b});
}

Expr operator-(Expr a, Expr b) {
  LinearForm form = LinearForm::of(a);
  form.add(b, -1);
  return buildSum(form);
}

Expr operator-(Expr a) { return Expr(0) - a; }

Expr operator*(Expr a, Expr b) {
  if (a.isConstant() && b.isConstant()) return checkedMul(a.value(), b.value());
  if (!a.isConstant() && !b.isConstant()) return product({a, b});
  LinearForm scaled;
  scaled.add(a.isConstant() ? b : a, a.isConstant() ? a.value() : b.value());
  return scaled.build();
}

Expr sum(llvm::ArrayRef<Expr> terms) {
  LinearForm form;
  for (const Expr term : terms) form.add(term, 1);
  return buildSum(form);
}

Expr product(llvm::ArrayRef<Expr> factors) {
  if (llvm::is_contained(factors, Expr(0))) return 0;
  FactoredForm form;
  for (const Expr factor : factors) form.multiply(factor);
  return form.build();
}

Expr floorDiv(Expr a, Expr b) {
  if (a == 0 || b == 0) return 0;
  if (a.isConstant() && b.isConstant()) return floorQuotient(a.value(), b.value());
  cancel(a, b, /*onlyPositive=*/false);
  if (!b.isConstant()) return make(Op::Div, {a, b});
  return b.value() > 0 ? divideByConstant(a, b.value()) : floorDiv(-a, -b);
}

Expr ceilDiv(Expr a, Expr b) { return -floorDiv(-a, b); }

Expr truncDiv(Expr a, Expr b) {
  if (a.bounds().lo >= 0 && b.bounds().lo >= 0) return floorDiv(a, b);
  const Expr sameSign = equal(lessEqual(0, a), lessEqual(0, b));
  return select(sameSign, floorDiv(a, b), ceilDiv(a, b));
}

Expr floorMod(Expr a, Expr b) {
  if (a == 0 || b == 0) return 0;
  if (a.isConstant() && b.isConstant()) return floorRemainder(a.value(), b.value());
  if (b.isConstant()) return b.value() > 0 ? remainderByConstant(a, b.value()) : -floorMod(-a, -b);
  Expr top = a;
  Expr bottom = b;
  cancel(top, bottom, /*onlyPositive=*/false);
  if (bottom.isConstant()) return floorMod(top, bottom) * floorDiv(b, bottom);
  return a.bounds().lo >= 0 && provablyAtMost(a + 1, b) ? a : make(Op::Mod, {a, b});
}

Expr minimum(Expr a, Expr b) {
  if (provablyAtMost(a, b)) return a;
  return provablyAtMost(b, a) ? b : makeCommutative(Op::Min, a, b);
}

Expr maximum(Expr a, Expr b) {
  if (provablyAtMost(b, a)) return a;
  return provablyAtMost(a, b) ? b : makeCommutative(Op::Max, a, b);
}

Expr clamp(Expr value, Expr lo, Expr hi) { return minimum(maximum(value, lo), hi); }

Expr lessEqual(Expr a, Expr b) {
  if (provablyAtMost(a, b)) return 1;
  if (a.bounds().lo > b.bounds().hi) return 0;
  cancel(a, b, /*onlyPositive=*/true);
  LinearForm form = LinearForm::of(a - b);
  if (const int64_t common = form.commonDivisor(); common > 1) {
    form.constant = -floorQuotient(-form.constant, common);
    for (auto& term : form.terms) term.coefficient /= common;
  }
  return make(Op::AtMostZero, {form.build()});
}

Expr less(Expr a, Expr b) { return logicalNot(lessEqual(b, a)); }

Expr equal(Expr a, Expr b) {
  if (a == b) return 1;
  if (a.bounds().hi < b.bounds().lo || b.bounds().hi < a.bounds().lo) return 0;
  cancel(a, b, /*onlyPositive=*/true);
  const Expr difference = a - b;
  if (const auto known = expandProducts(difference).constant()) return *known == 0 ? 1 : 0;
  LinearForm form = LinearForm::of(difference);
  const int64_t common = form.terms.front().coefficient < 0 ? -form.commonDivisor() : form.commonDivisor();
  if (form.constant % common != 0) return 0;
  form.constant /= common;
  for (auto& term : form.terms) term.coefficient /= common;
  return make(Op::IsZero, {form.build()});
}

Expr logicalNot(Expr condition) {
  if (const ExprNode* node = match(condition, Op::AtMostZero)) return make(Op::AtMostZero, {1 - node->operands[0]});
  return 1 - condition;
}

Expr logicalAnd(Expr a, Expr b) { return minimum(a, b); }

Expr logicalOr(Expr a, Expr b) { return maximum(a, b); }

Expr select(Expr condition, Expr whenTrue, Expr whenFalse) {
  if (condition.isConstant()) return condition.value() != 0 ? whenTrue : whenFalse;
  return whenTrue == whenFalse ? whenTrue : make(Op::Select, {condition, whenTrue, whenFalse});
}

}  // namespace memplan
