#pragma once

#include <vector>

#include "core/expr.h"

namespace memplan {

class ExprPool;

enum class Op : uint8_t {
  Symbol,   ///< `constant` is its index in the pool.
  Sum,      ///< constant + the sum of coefficients[i] * operands[i]; no operand is a Sum or a constant.
  Product,  ///< Of two or more operands; none is a Product or a constant.
  Div,      ///< Rounds down.
  Mod,
  Min,
  Max,
  AtMostZero,
  IsZero,
  Select,
  // From here on, operands or results are encoded floats (float_expr.h), and `constant` is the precision.
  FloatToInt,
  FloatLess,
  IntToFloat,
  FloatAdd,
  FloatSub,
  FloatMul,
  FloatDiv,
  FloatMin,
  FloatMax,
  FloatPow,
  FloatSqrt,
  FloatFloor,
  FloatCeil,
  FloatRound,
  FloatNarrow,
};

inline bool involvesFloats(Op op) { return op >= Op::FloatToInt; }
inline bool yieldsFloat(Op op) { return op >= Op::IntToFloat; }

constexpr int kSeveralSymbols = -1;

/// The inside of an Expr, for code that walks formulas. Immutable once interned.
struct ExprNode {
  Op op = Op::Symbol;
  int64_t constant = 0;
  llvm::SmallVector<Expr, 2> operands;
  llvm::SmallVector<int64_t, 2> coefficients;

  ExprPool* pool = nullptr;
  uint32_t id = 0;  ///< Larger than the ids of its operands.
  int depth = 0;
  int onlySymbol = kSeveralSymbols;
  bool dataDependent = false;
  Interval bounds;

  /// Its value at each value of `onlySymbol`, from `tableStart` on. Empty if it is not tabulated.
  std::vector<int64_t> table;
  int64_t tableStart = 0;
  bool tableRises = false;  ///< Never decreases.
  bool tableFalls = false;

  /// Exact bounds while `onlySymbol` stays in `range`. Needs a table.
  Interval tableBounds(Interval range) const;
};

/// The node of `expr` if it has this operator, else null.
inline const ExprNode* match(Expr expr, Op op) {
  return !expr.isConstant() && expr.node()->op == op ? expr.node() : nullptr;
}

/// The meaning of each operator but Symbol, on numbers (saturating) and on intervals.
int64_t applyOp(const ExprNode& node, llvm::ArrayRef<int64_t> operands);
Interval applyOp(const ExprNode& node, llvm::ArrayRef<Interval> operands);

/// Every node that `roots` reach, each once, operands first. With `stopAtTables`, tabulated nodes count as leaves.
std::vector<const ExprNode*> reachableNodes(llvm::ArrayRef<Expr> roots, bool stopAtTables = false);

/// The indices of the symbols in `expr`, ascending.
llvm::SmallVector<int, 4> symbolsOf(Expr expr);

}  // namespace memplan
