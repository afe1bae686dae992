#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>

#include "core/interval.h"

namespace memplan {

struct ExprNode;

/// An integer formula over the model's dimensions: a constant, or a node interned in an ExprPool.
/// Every function here simplifies, using the ranges of the symbols, so a formula holds only within those ranges.
/// `==` compares form: true means equal everywhere, false means nothing. `equal` builds the condition.
class Expr {
 public:
  Expr(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): numbers are formulas
  static Expr fromNode(const ExprNode& node) {
    Expr expr;
    expr.node_ = &node;
    return expr;
  }

  bool isConstant() const { return node_ == nullptr; }
  std::optional<int64_t> constant() const { return node_ != nullptr ? std::nullopt : std::optional(value_); }
  /// Only for constants.
  int64_t value() const { return value_; }
  /// Null for constants.
  const ExprNode* node() const { return node_; }
  /// Holds every value over the symbols' ranges. Exact for a formula of one dimension with a narrow range.
  Interval bounds() const;
  /// Whether it involves a size or value that only the data decides.
  bool isDataDependent() const;

  bool operator==(const Expr&) const = default;

 private:
  const ExprNode* node_ = nullptr;
  int64_t value_ = 0;
};

/// A shape, or the elements of a small tensor.
using Dims = llvm::SmallVector<Expr, 4>;

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr sum(llvm::ArrayRef<Expr> terms);
Expr product(llvm::ArrayRef<Expr> factors);

/// With a divisor of 0 the result is unspecified.
Expr floorDiv(Expr a, Expr b);
Expr ceilDiv(Expr a, Expr b);
Expr truncDiv(Expr a, Expr b);
/// Has the divisor's sign, as in Python.
Expr floorMod(Expr a, Expr b);
Expr minimum(Expr a, Expr b);
Expr maximum(Expr a, Expr b);
Expr clamp(Expr value, Expr lo, Expr hi);

// A condition is a formula that is 0 or 1.
Expr lessEqual(Expr a, Expr b);
Expr less(Expr a, Expr b);
Expr equal(Expr a, Expr b);
Expr logicalNot(Expr condition);
Expr logicalAnd(Expr a, Expr b);
Expr logicalOr(Expr a, Expr b);
Expr select(Expr condition, Expr whenTrue, Expr whenFalse);

}  // namespace memplan
