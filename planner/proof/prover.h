#pragma once

#include "core/domain.h"
#include "core/limits.h"
#include "planner/proof/factor_ends.h"
#include "planner/proof/step_sums.h"

namespace memplan {

/// The most that is live at any shape of a domain, with the evidence.
struct PeakProof {
  int64_t bytes = 0;  ///< No shape has more.
  Point witness;      ///< The accepted shape with the most that was found.
  int64_t witnessBytes = 0;
  /// Together they hold every shape. Over each, either a constraint fails or the bound is at most `bytes`.
  std::vector<Box> boxes;

  /// Whether `bytes` is the peak itself, and not only a bound.
  bool isExact() const { return bytes == witnessBytes; }
};

/// Bounds a program's live bytes by branch and bound. A box's bound comes from the ends of the sizes' factors;
/// where no shape reaches it, the box is split.
class PeakProver {
 public:
  /// Later domains must have these constraints, and no values outside this one's.
  PeakProver(const AllocationProgram& program, const ProgramSizer& sizer, const Domain& domain);

  /// Empty if the domain holds no shape.
  std::optional<PeakProof> prove(const Domain& domain, size_t mostBoxes = limits::kProofBoxes);
  /// Has the solver check the lemmas behind the boxes nearest the witness, and returns how many it confirmed.
  size_t confirm(const PeakProof& proof);
  /// The whole proof as SMT-LIB, in certificate.cpp.
  std::string certificate(const Domain& domain, const PeakProof& proof);

 private:
  class Search;

  /// The bounds of the distinct sizes, then those of the constraints.
  std::vector<int64_t> boundsOver(const Box& box) { return bounds_.evaluate(factorEnds_.over(box)); }
  bool excludes(llvm::ArrayRef<int64_t> bounds) const;

  const ProgramSizer& sizer_;
  Evaluator sizes_;
  StepSums steps_;
  Solver solver_;
  BoundFormulas bounds_;
  FactorEnds factorEnds_;
};

}  // namespace memplan
