#include "core/normal_form.h"

#include <numeric>

#include "core/error.h"
#include "core/expr_pool.h"

namespace memplan {
namespace {

constexpr size_t kExpandedTerms = 256;

bool byId(Expr a, Expr b) { return a.node()->id < b.node()->id; }

Dims directFactors(Expr term) {
  const ExprNode* product = match(term, Op::Product);
  return product != nullptr ? Dims(product->operands.begin(), product->operands.end()) : Dims{term};
}

/// Divides every term by the factors that all of them have, and returns those.
Dims pullCommonFactors(LinearForm& form) {
  if (form.constant != 0) return {};
  llvm::SmallVector<FactoredForm, 4> terms;
  for (const auto& term : form.terms) terms.push_back({term.coefficient, directFactors(term.expr)});
  Dims common;
  for (const Expr factor : directFactors(form.terms.front().expr)) {
    const auto hasIt = [&](const FactoredForm& term) { return llvm::is_contained(term.factors, factor); };
    if (!llvm::all_of(terms, hasIt)) continue;
    for (FactoredForm& term : terms) term.remove(factor);
    common.push_back(factor);
  }
  if (common.empty()) return {};
  form = {};
  for (const FactoredForm& term : terms) form.add(term.build(), 1);
  return common;
}

}  // namespace

LinearForm LinearForm::of(Expr expr) {
  LinearForm form;
  form.add(expr, 1);
  return form;
}

void LinearForm::add(Expr expr, int64_t times) {
  if (times == 0) return;
  if (expr.isConstant()) {
    constant = checkedAdd(constant, checkedMul(expr.value(), times));
  } else if (const ExprNode* sum = match(expr, Op::Sum)) {
    add(sum->constant, times);
    for (size_t i = 0; i < sum->operands.size(); ++i) add(sum->operands[i], checkedMul(sum->coefficients[i], times));
  } else {
    auto* place = llvm::partition_point(terms, [&](const Term& term) { return byId(term.expr, expr); });
    if (place == terms.end() || place->expr != expr) place = terms.insert(place, {expr, 0});
    place->coefficient = checkedAdd(place->coefficient, times);
    if (place->coefficient == 0) terms.erase(place);
  }
}

int64_t LinearForm::commonDivisor() const {
  int64_t divisor = 0;
  for (const Term& term : terms) divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

Expr LinearForm::build() const {
  if (terms.empty()) return constant;
  if (constant == 0 && terms.size() == 1 && terms[0].coefficient == 1) return terms[0].expr;
  ExprNode node{.op = Op::Sum, .constant = constant};
  for (const Term& term : terms) {
    node.operands.push_back(term.expr);
    node.coefficients.push_back(term.coefficient);
  }
  return ExprPool::intern(std::move(node));
}

FactoredForm FactoredForm::of(Expr expr) {
  FactoredForm form;
  form.multiply(expr);
  return form;
}

void FactoredForm::multiply(Expr expr) {
  if (expr.isConstant()) {
    coefficient = checkedMul(coefficient, expr.value());
    return;
  }
  if (expr.node()->op != Op::Sum) {
    factors.append(directFactors(expr));
    return;
  }
  LinearForm form = LinearForm::of(expr);
  int64_t divisor = std::gcd(form.commonDivisor(), form.constant);
  if (form.constant <= 0 && llvm::all_of(form.terms, [](const auto& term) { return term.coefficient < 0; })) {
    divisor = -divisor;
  }
  coefficient = checkedMul(coefficient, divisor);
  form.constant /= divisor;
  for (auto& term : form.terms) term.coefficient /= divisor;
  factors.append(pullCommonFactors(form));
  const Expr rest = form.build();
  if (rest == expr) {
    factors.push_back(rest);
  } else {
    multiply(rest);
  }
}

bool FactoredForm::remove(Expr factor) {
  auto* found = llvm::find(factors, factor);
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

Expr FactoredForm::build() const {
  if (coefficient == 0 || factors.empty()) return coefficient;
  Expr joined = factors.front();
  if (factors.size() > 1) {
    if (factors.size() > kExpandedTerms) throw Overflow();
    ExprNode node{.op = Op::Product};
    node.operands.append(factors);
    std::sort(node.operands.begin(), node.operands.end(), byId);
    joined = ExprPool::intern(std::move(node));
  }
  LinearForm scaled;
  scaled.add(joined, coefficient);
  return scaled.build();
}

Expr expandProducts(Expr expr) {
  const LinearForm form = LinearForm::of(expr);
  LinearForm expanded = LinearForm::of(form.constant);
  for (const auto& term : form.terms) {
    llvm::SmallVector<FactoredForm, 4> monomials = {{term.coefficient, {}}};
    for (const Expr factor : directFactors(term.expr)) {
      LinearForm parts = LinearForm::of(match(factor, Op::Sum) != nullptr ? expandProducts(factor) : factor);
      if (parts.constant != 0) parts.terms.push_back({1, parts.constant});
      if (monomials.size() * parts.terms.size() > kExpandedTerms) return expr;
      llvm::SmallVector<FactoredForm, 4> next;
      for (const FactoredForm& monomial : monomials) {
        for (const auto& part : parts.terms) {
          next.push_back(monomial);
          next.back().multiply(part.expr);
          next.back().multiply(part.coefficient);
        }
      }
      monomials = std::move(next);
    }
    for (const FactoredForm& monomial : monomials) expanded.add(monomial.build(), 1);
  }
  return expanded.build();
}

}  // namespace memplan
