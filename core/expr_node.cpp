#include "core/expr_node.h"

#include <llvm/ADT/DenseSet.h>

#include "core/float_expr.h"

namespace memplan {

Interval ExprNode::tableBounds(Interval range) const {
  const auto first = table.begin() + (range.lo - tableStart);
  const auto last = table.begin() + (range.hi - tableStart);
  if (tableRises) return {*first, *last};
  if (tableFalls) return {*last, *first};
  const auto [lo, hi] = std::minmax_element(first, last + 1);
  return {*lo, *hi};
}

int64_t applyOp(const ExprNode& node, llvm::ArrayRef<int64_t> operands) {
  switch (node.op) {
    case Op::Sum: {
      __int128 total = node.constant;
      for (size_t i = 0; i < operands.size(); ++i) total += saturatingMul(node.coefficients[i], operands[i]);
      return saturate(total);
    }
    case Op::Product: {
      int64_t total = 1;
      for (const int64_t factor : operands) total = saturatingMul(total, factor);
      return total;
    }
    case Op::Div:
      // A saturated value must not come back into range, or an overflow would pass for a size.
      return operands[0] == kInfinity && operands[1] > 0 ? kInfinity : floorQuotient(operands[0], operands[1]);
    case Op::Mod:
      return floorRemainder(operands[0], operands[1]);
    case Op::Min:
      return std::min(operands[0], operands[1]);
    case Op::Max:
      return std::max(operands[0], operands[1]);
    case Op::AtMostZero:
      return operands[0] <= 0 ? 1 : 0;
    case Op::IsZero:
      return operands[0] == 0 ? 1 : 0;
    case Op::Select:
      return operands[0] != 0 ? operands[1] : operands[2];
    default:
      return applyFloatOp(node.op, static_cast<Precision>(node.constant), operands.front(), operands.back());
  }
}

Interval applyOp(const ExprNode& node, llvm::ArrayRef<Interval> operands) {
  const Interval a = operands.front();
  const Interval b = operands.back();
  switch (node.op) {
    case Op::Sum: {
      Interval total = Interval::of(node.constant);
      for (size_t i = 0; i < operands.size(); ++i) total = total + Interval::of(node.coefficients[i]) * operands[i];
      return total;
    }
    case Op::Product: {
      Interval total = Interval::of(1);
      for (const Interval factor : operands) total = total * factor;
      return total;
    }
    case Op::Div:
      return floorQuotient(a, b);
    case Op::Mod:
      return floorRemainder(a, b);
    case Op::Min:
      return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Op::Max:
      return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Op::AtMostZero:
      return {a.hi <= 0 ? 1 : 0, a.lo <= 0 ? 1 : 0};
    case Op::IsZero:
      return {a == Interval::of(0) ? 1 : 0, a.contains(0) ? 1 : 0};
    case Op::Select:
      if (!a.contains(0)) return operands[1];
      return a.isPoint() ? b : hull(operands[1], b);
    default:
      return boundFloatOp(node.op, static_cast<Precision>(node.constant), a, b);
  }
}

std::vector<const ExprNode*> reachableNodes(llvm::ArrayRef<Expr> roots, bool stopAtTables) {
  std::vector<const ExprNode*> nodes;
  llvm::SmallDenseSet<const ExprNode*, 32> seen;
  const auto visit = [&](Expr expr) {
    if (!expr.isConstant() && seen.insert(expr.node()).second) nodes.push_back(expr.node());
  };
  for (const Expr root : roots) visit(root);
  for (size_t next = 0; next < nodes.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows
    if (stopAtTables && !nodes[next]->table.empty()) continue;
    for (const Expr operand : nodes[next]->operands) visit(operand);
  }
  std::sort(nodes.begin(), nodes.end(), [](const ExprNode* a, const ExprNode* b) { return a->id < b->id; });
  return nodes;
}

llvm::SmallVector<int, 4> symbolsOf(Expr expr) {
  llvm::SmallVector<int, 4> symbols;
  for (const ExprNode* node : reachableNodes(expr)) {
    if (node->op == Op::Symbol) symbols.push_back(node->onlySymbol);
  }
  return symbols;
}

}  // namespace memplan
