#pragma once

#include "core/expr_node.h"

/// The two views that the simplifier takes of a formula: as a sum, and as a product.
namespace memplan {

/// constant + the sum of coefficient * term. Terms are ordered by id, and no coefficient is 0.
struct LinearForm {
  struct Term {
    Expr expr;
    int64_t coefficient = 0;
  };
  int64_t constant = 0;
  llvm::SmallVector<Term, 4> terms;

  static LinearForm of(Expr expr);
  void add(Expr expr, int64_t times);
  /// The greatest common divisor of the coefficients, without the constant; 0 with no terms.
  int64_t commonDivisor() const;
  Expr build() const;
};

/// coefficient * the product of factors. A factor that is a sum has nothing left to pull out.
struct FactoredForm {
  int64_t coefficient = 1;
  Dims factors;

  static FactoredForm of(Expr expr);
  void multiply(Expr expr);
  /// Removes one occurrence of `factor`, if there is one.
  bool remove(Expr factor);
  Expr build() const;
};

/// `expr` with its products multiplied out, or unchanged where that would be long.
Expr expandProducts(Expr expr);

}  // namespace memplan
