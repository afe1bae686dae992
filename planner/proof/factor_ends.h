#pragma once

#include <map>

#include "planner/proof/bound_formulas.h"
#include "planner/solver/solver.h"

namespace memplan {

/// The claim that some factors of one dimension keep within their ends while it stays in `range`.
struct Lemma {
  size_t dimension = 0;
  Interval range;
  /// SMT-LIB over the variable "d" + dimension. The lemma holds if this is unsatisfiable.
  std::string refutation;
};

/// The least and greatest value of each factor over a box. They come from a table of the factor's values where the
/// range is narrow, from trying values and then the solver where it is wide, and from interval arithmetic where neither
/// answers.
class FactorEnds {
 public:
  FactorEnds(const std::vector<Factor>& factors, Solver& solver);

  std::vector<Interval> over(const Box& box);
  /// What `over(box)` claims of the linear factors of one dimension. Empty if it claims nothing.
  std::optional<Lemma> lemma(const Box& box, size_t dimension);

 private:
  int64_t tighten(Expr factor, Interval range, int64_t sign, int64_t loose);

  const std::vector<Factor>& factors_;
  Solver& solver_;
  Evaluator evaluator_;
  std::map<std::tuple<size_t, int64_t, int64_t>, Interval> tightened_;
  int64_t valuesTried_ = 0;
};

}  // namespace memplan
