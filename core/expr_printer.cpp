#include "core/expr_printer.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "core/expr_pool.h"
#include "core/float_expr.h"
#include "core/normal_form.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr size_t kLongWhenShared = 28;
constexpr size_t kLongAnywhere = 600;

bool isCondition(Expr expr, int depthLeft = 6) {
  if (expr.isConstant() || expr.bounds() != Interval{0, 1}) return false;
  const ExprNode& node = *expr.node();
  if (node.op == Op::AtMostZero || node.op == Op::IsZero || node.op == Op::FloatLess) return true;
  const bool negation = node.op == Op::Sum && node.constant == 1 && node.operands.size() == 1;
  if (!negation && node.op != Op::Min && node.op != Op::Max) return false;
  return depthLeft == 0 || llvm::all_of(node.operands, [&](Expr part) { return isCondition(part, depthLeft - 1); });
}

std::string signedTerm(const std::string& before, int64_t sign, const std::string& magnitude) {
  if (before.empty()) return (sign < 0 ? "-" : "") + magnitude;
  return fmt::format("{} {} {}", before, sign < 0 ? '-' : '+', magnitude);
}

}  // namespace

ExprPrinter::ExprPrinter(llvm::ArrayRef<Expr> roots) {
  for (const Expr root : roots) ++uses_[root.node()];
  for (const ExprNode* node : reachableNodes(roots)) {
    for (const Expr part : node->operands) ++uses_[part.node()];
  }
}

std::string ExprPrinter::print(Expr expr) { return operand(expr, Binding::Choice); }

std::string ExprPrinter::print(llvm::ArrayRef<Expr> shape) {
  std::vector<std::string> sizes;
  for (const Expr size : shape) sizes.push_back(print(size));
  return "[" + join(sizes, ", ") + "]";
}

std::string ExprPrinter::operand(Expr expr, Binding atLeast) {
  if (expr.isConstant()) return std::to_string(expr.value());
  const Text& rendered = render(*expr.node());
  return rendered.binding < atLeast ? "(" + rendered.text + ")" : rendered.text;
}

std::string ExprPrinter::factor(Expr expr) {
  return operand(expr, match(expr, Op::Product) != nullptr ? Binding::Product : Binding::Atom);
}

const ExprPrinter::Text& ExprPrinter::render(const ExprNode& node) {
  if (const auto known = rendered_.find(&node); known != rendered_.end()) return known->second;
  Text spelt = spell(node);
  if (node.op != Op::Symbol && spelt.text.size() > (uses_[&node] > 1 ? kLongWhenShared : kLongAnywhere)) {
    definitions_.push_back({fmt::format("t{}", definitions_.size() + 1), std::move(spelt.text)});
    spelt = {definitions_.back().name};
  }
  return rendered_[&node] = std::move(spelt);
}

ExprPrinter::Text ExprPrinter::spell(const ExprNode& node) {
  if (node.op == Op::Symbol) {
    const Symbol& symbol = node.pool->symbol(node.onlySymbol);
    return {symbol.dataDependent ? fmt::format("data({})", quote(symbol.name)) : printable(symbol.name)};
  }
  if (involvesFloats(node.op)) return spellFloat(node);
  // Operands are rendered in order, so that names are numbered alike under every compiler.
  if (node.op != Op::AtMostZero && node.op != Op::IsZero) {
    for (const Expr part : node.operands) print(part);
  }
  const Expr a = node.operands.front();
  const Expr b = node.operands.back();
  switch (node.op) {
    case Op::Sum:
      return spellSum(node);
    case Op::Product: {
      std::vector<std::string> factors;
      for (const Expr part : node.operands) factors.push_back(factor(part));
      return {join(factors, " * "), Binding::Product};
    }
    case Op::Div:
    case Op::Mod:
      return {operand(a, Binding::Product) + (node.op == Op::Div ? " // " : " % ") + operand(b, Binding::Atom),
              Binding::Product};
    case Op::Min:
    case Op::Max:
      if (isCondition(Expr::fromNode(node))) {
        const Binding binding = node.op == Op::Min ? Binding::And : Binding::Or;
        return {operand(a, binding) + (node.op == Op::Min ? " and " : " or ") + operand(b, binding), binding};
      }
      return {fmt::format("{}({}, {})", node.op == Op::Min ? "min" : "max", print(a), print(b))};
    case Op::Select:
      return {
          fmt::format("{} if {} else {}", operand(node.operands[1], Binding::Or), operand(a, Binding::Or), print(b)),
          Binding::Choice};
    default:
      return spellComparison(node);
  }
}

ExprPrinter::Text ExprPrinter::spellSum(const ExprNode& node) {
  if (isCondition(Expr::fromNode(node))) return {"not " + operand(node.operands[0], Binding::Atom), Binding::Not};
  const bool constantFirst = node.constant > 0 && llvm::all_of(node.coefficients, [](int64_t c) { return c < 0; });
  std::string text = constantFirst ? std::to_string(node.constant) : "";
  for (const bool positive : {true, false}) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int64_t coefficient = node.coefficients[i];
      if ((coefficient > 0) != positive) continue;
      const bool leadingMinus = text.empty() && !positive;
      const std::string term = std::abs(coefficient) != 1
                                   ? fmt::format("{} * {}", std::abs(coefficient), factor(node.operands[i]))
                                   : operand(node.operands[i], leadingMinus ? Binding::Atom : Binding::Product);
      text = signedTerm(text, coefficient, term);
    }
  }
  if (node.constant != 0 && !constantFirst) text = signedTerm(text, node.constant, print(std::abs(node.constant)));
  const bool scaled = node.constant == 0 && node.operands.size() == 1 && node.coefficients[0] > 0;
  return {text, scaled ? Binding::Product : Binding::Sum};
}

ExprPrinter::Text ExprPrinter::spellComparison(const ExprNode& node) {
  const LinearForm difference = LinearForm::of(node.operands[0]);
  LinearForm left;
  LinearForm right = LinearForm::of(-difference.constant);
  for (const auto& term : difference.terms)
    (term.coefficient > 0 ? left : right).add(term.expr, std::abs(term.coefficient));
  std::string_view relation = node.op == Op::IsZero ? "==" : "<=";
  if (left.terms.empty()) {
    std::swap(left, right);
    right.constant = -std::exchange(left.constant, 0);
    if (node.op == Op::AtMostZero) relation = ">=";
  }
  const std::string leftText = operand(left.build(), Binding::Sum);
  return {fmt::format("{} {} {}", leftText, relation, operand(right.build(), Binding::Sum)), Binding::Comparison};
}

ExprPrinter::Text ExprPrinter::spellFloat(const ExprNode& node) {
  constexpr std::array kTypeNames = {"bfloat16", "float16", "float32", "float"};
  // In the order of Op, from FloatToInt. An empty name stands for the type's.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"int", "<", "", "+", "-", "*", "/", "min", "max", "pow", "sqrt", "floor", "ceil", "round", ""});
  std::vector<std::string> parts;
  for (const Expr part : node.operands) {
    const auto value = floatValue(part);
    parts.push_back(value ? fmt::format("{:.9g}", *value) : print(part));
  }
  const std::string_view name = kNames.at(static_cast<size_t>(node.op) - static_cast<size_t>(Op::FloatToInt));
  if (name.size() == 1) return {fmt::format("({} {} {})", parts.front(), name, parts.back())};
  return {fmt::format("{}({})", name.empty() ? kTypeNames.at(node.constant) : name, join(parts, ", "))};
}

}  // namespace memplan
