#include "core/evaluator.h"

#include <llvm/ADT/DenseMap.h>

#include "core/expr_node.h"

namespace memplan {
namespace {

int64_t lookUp(const ExprNode& node, int64_t at) { return node.table.at(at - node.tableStart); }
Interval lookUp(const ExprNode& node, Interval range) { return node.tableBounds(range); }

void assign(int64_t& slot, int64_t constant) { slot = constant; }
void assign(Interval& slot, int64_t constant) { slot = Interval::of(constant); }

void narrow(int64_t& /*value*/, Interval /*bounds*/) {}
void narrow(Interval& value, Interval bounds) {
  value = {std::max(value.lo, bounds.lo), std::min(value.hi, bounds.hi)};
}

}  // namespace

Evaluator::Evaluator(llvm::ArrayRef<Expr> roots) {
  const std::vector<const ExprNode*> nodes = reachableNodes(roots, /*stopAtTables=*/true);
  llvm::DenseMap<const ExprNode*, uint32_t> slots;
  const auto slotOf = [&](Expr expr) {
    if (!expr.isConstant()) return slots.lookup(expr.node());
    constants_.push_back(expr.value());
    return static_cast<uint32_t>(nodes.size() + constants_.size() - 1);
  };
  for (const ExprNode* node : nodes) {
    slots[node] = static_cast<uint32_t>(instructions_.size());
    Instruction& instruction = instructions_.emplace_back(Instruction{node, {}});
    if (!node->table.empty()) continue;
    for (const Expr operand : node->operands) instruction.operands.push_back(slotOf(operand));
  }
  for (const Expr root : roots) rootSlots_.push_back(slotOf(root));
}

template <typename Value>
std::vector<Value> Evaluator::run(const std::vector<Value>& dimensions) const {
  std::vector<Value> slots(instructions_.size() + constants_.size());
  for (size_t i = 0; i < constants_.size(); ++i) assign(slots[instructions_.size() + i], constants_[i]);
  llvm::SmallVector<Value, 8> operands;
  for (size_t i = 0; i < instructions_.size(); ++i) {
    const ExprNode& node = *instructions_[i].node;
    if (node.op == Op::Symbol) {
      slots[i] = dimensions.at(node.onlySymbol);
    } else if (!node.table.empty()) {
      slots[i] = lookUp(node, dimensions.at(node.onlySymbol));
    } else {
      operands.clear();
      for (const uint32_t slot : instructions_[i].operands) operands.push_back(slots[slot]);
      slots[i] = applyOp(node, llvm::ArrayRef<Value>(operands));
      narrow(slots[i], node.bounds);
    }
  }
  std::vector<Value> results;
  results.reserve(rootSlots_.size());
  for (const uint32_t slot : rootSlots_) results.push_back(slots[slot]);
  return results;
}

std::vector<int64_t> Evaluator::at(const Point& point) const { return run(point); }

std::vector<Interval> Evaluator::over(const Box& box) const { return run(box); }

int64_t evaluate(Expr expr, const Point& point) {
  return expr.isConstant() ? expr.value() : Evaluator(expr).at(point).front();
}

}  // namespace memplan
