#pragma once

#include <string>
#include <vector>

#include "core/expr.h"
#include "core/int_set.h"

/// Formulas as SMT-LIB text. The solver and the certificate read the same text.
namespace memplan {

std::string smtNumber(int64_t value);
/// "(and a b)"; the one operand alone, or `empty` for none.
std::string smtJoin(std::string_view op, const std::vector<std::string>& operands, std::string_view empty);
std::string smtWithin(const std::string& term, Interval range);
std::string smtMember(const std::string& term, const IntSet& values);

/// Whether the solver can take `expr` in linear integer arithmetic: no floats, and no product of variables.
bool isLinear(Expr expr);

/// Some formulas, with each shared part written once. Symbol i is the variable `prefix` + i. No floats.
class SmtTerms {
 public:
  SmtTerms(llvm::ArrayRef<Expr> roots, std::string prefix);

  /// Valid inside `bind`.
  std::string operator[](Expr expr) const;
  /// `body`, under the bindings that name the parts.
  std::string bind(const std::string& body) const { return bindings_ + body + std::string(depth_, ')'); }

 private:
  std::string spell(const ExprNode& node) const;

  std::string prefix_;
  std::string bindings_;
  size_t depth_ = 0;
};

}  // namespace memplan
