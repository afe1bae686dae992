#include "planner/solver/smt_text.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/expr_node.h"
#include "core/text.h"

namespace memplan {

std::string smtNumber(int64_t value) {
  return value < 0 ? fmt::format("(- {})", 0 - static_cast<uint64_t>(value)) : std::to_string(value);
}

std::string smtJoin(std::string_view op, const std::vector<std::string>& operands, std::string_view empty) {
  if (operands.size() <= 1) return operands.empty() ? std::string(empty) : operands.front();
  return fmt::format("({} {})", op, join(operands, " "));
}

std::string smtWithin(const std::string& term, Interval range) {
  return fmt::format("(<= {} {} {})", smtNumber(range.lo), term, smtNumber(range.hi));
}

std::string smtMember(const std::string& term, const IntSet& values) {
  std::vector<std::string> pieces;
  for (const Interval piece : values.intervals()) pieces.push_back(smtWithin(term, piece));
  return smtJoin("or", pieces, "false");
}

bool isLinear(Expr expr) {
  return llvm::none_of(reachableNodes(expr), [](const ExprNode* node) {
    const bool divides = node->op == Op::Div || node->op == Op::Mod;
    return node->op == Op::Product || involvesFloats(node->op) || (divides && !node->operands[1].isConstant());
  });
}

SmtTerms::SmtTerms(llvm::ArrayRef<Expr> roots, std::string prefix) : prefix_(std::move(prefix)) {
  for (const ExprNode* node : reachableNodes(roots)) {
    if (node->op == Op::Symbol) continue;
    bindings_ += fmt::format("(let ((e{} {})) ", node->id, spell(*node));
    ++depth_;
  }
}

std::string SmtTerms::operator[](Expr expr) const {
  if (expr.isConstant()) return smtNumber(expr.value());
  const ExprNode& node = *expr.node();
  return node.op == Op::Symbol ? fmt::format("{}{}", prefix_, node.onlySymbol) : fmt::format("e{}", node.id);
}

std::string SmtTerms::spell(const ExprNode& node) const {
  std::vector<std::string> parts;
  for (const Expr operand : node.operands) parts.push_back((*this)[operand]);
  const std::string a = parts.front();
  const std::string b = parts.back();
  const bool positiveDivisor = node.operands.back().bounds().lo > 0;
  switch (node.op) {
    case Op::Sum:
      for (size_t i = 0; i < parts.size(); ++i) {
        if (node.coefficients[i] != 1) parts[i] = fmt::format("(* {} {})", smtNumber(node.coefficients[i]), parts[i]);
      }
      if (node.constant != 0) parts.push_back(smtNumber(node.constant));
      return smtJoin("+", parts, "0");
    case Op::Product:
      return smtJoin("*", parts, "1");
    // SMT-LIB rounds down only for a positive divisor, and leaves a divisor of 0 open.
    case Op::Div:
      if (positiveDivisor) return fmt::format("(div {} {})", a, b);
      return fmt::format("(ite (= {1} 0) 0 (ite (> {1} 0) (div {0} {1}) (div (- {0}) (- {1}))))", a, b);
    case Op::Mod:
      if (positiveDivisor) return fmt::format("(mod {} {})", a, b);
      return fmt::format("(ite (= {1} 0) 0 (ite (> {1} 0) (mod {0} {1}) (- (mod (- {0}) (- {1})))))", a, b);
    case Op::Min:
      return fmt::format("(ite (< {0} {1}) {0} {1})", a, b);
    case Op::Max:
      return fmt::format("(ite (> {0} {1}) {0} {1})", a, b);
    case Op::AtMostZero:
      return fmt::format("(ite (<= {} 0) 1 0)", a);
    case Op::IsZero:
      return fmt::format("(ite (= {} 0) 1 0)", a);
    case Op::Select:
      return fmt::format("(ite (= {} 0) {} {})", a, b, parts[1]);
    default:
      throw std::logic_error("a float reached the solver");
  }
}

}  // namespace memplan
