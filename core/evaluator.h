#pragma once

#include <vector>

#include "core/expr.h"

namespace memplan {

/// A value for each dimension, in the order of the Domain, within the ranges that the formulas were derived for.
using Point = std::vector<int64_t>;
/// An interval for each dimension, likewise.
using Box = std::vector<Interval>;

/// Evaluates a fixed list of formulas many times; shared parts are computed once. Values saturate at +-kInfinity.
class Evaluator {
 public:
  explicit Evaluator(llvm::ArrayRef<Expr> roots);

  /// One value for each root. No root may be data-dependent: take its envelope first.
  std::vector<int64_t> at(const Point& point) const;
  /// Bounds that hold over the box, exact for tabulated formulas of one dimension.
  std::vector<Interval> over(const Box& box) const;

 private:
  struct Instruction {
    const ExprNode* node;
    llvm::SmallVector<uint32_t, 4> operands;
  };
  template <typename Value>
  std::vector<Value> run(const std::vector<Value>& dimensions) const;

  // A slot holds an instruction's result or, after those, a constant.
  std::vector<Instruction> instructions_;
  std::vector<int64_t> constants_;
  std::vector<uint32_t> rootSlots_;
};

int64_t evaluate(Expr expr, const Point& point);

}  // namespace memplan
