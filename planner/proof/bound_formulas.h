#pragma once

#include <llvm/ADT/DenseMap.h>

#include "core/evaluator.h"
#include "core/expr_pool.h"

namespace memplan {

/// A part of a size that is bounded as a whole: a linear formula of one dimension, or a step through floats.
struct Factor {
  Expr expr;
  bool linear = false;
  /// Whether some bound depends on that end of it.
  bool needsLow = false;
  bool needsHigh = false;
};

/// Upper bounds of formulas over a box, as formulas of their factors' ends. Variable 2i is the low end of factor i
/// and variable 2i + 1 its high end. The solver then has to judge only one factor at a time, and stays linear.
/// Where every factor's ends meet, each bound is the formula's value.
class BoundFormulas {
 public:
  /// A negative value counts as 0.
  explicit BoundFormulas(llvm::ArrayRef<Expr> roots);

  const std::vector<Factor>& factors() const { return factors_; }
  const std::vector<Expr>& uppers() const { return uppers_; }
  /// One for each root, given the ends of each factor.
  std::vector<int64_t> evaluate(llvm::ArrayRef<Interval> factorEnds) const;

 private:
  struct Ends {
    Expr lo;
    Expr hi;
  };

  Ends endsOf(Expr expr);
  Ends derive(const ExprNode& node);
  Ends addFactor(Expr expr, bool linear);
  static Ends multiply(const Ends& a, const Ends& b);
  static Ends divide(Op op, const Ends& a, const Ends& b);

  ExprPool pool_;
  llvm::DenseMap<const ExprNode*, Ends> known_;
  std::vector<Factor> factors_;
  std::vector<Expr> uppers_;
  std::optional<Evaluator> evaluator_;
};

}  // namespace memplan
