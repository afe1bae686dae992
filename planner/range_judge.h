#pragma once

#include "planner/proof/prover.h"
#include "planner/reserved/reserved_search.h"

namespace memplan {

/// What one set of shapes needs under one runtime.
struct RangeNeeds {
  PeakProof live;
  ReservedResult reserved;  ///< Not searched where the live bytes alone are too many.
  bool fits = false;
};

/// Judges parts of a domain against a capacity: the budget less the overhead.
class RangeJudge {
 public:
  RangeJudge(const Runtime& runtime, const Domain& domain, Effort fullEffort = Effort::Full)
      : fullEffort_(fullEffort),
        runtime_(runtime),
        sizer_(runtime.program()),
        prover_(runtime.program(), sizer_, domain) {}

  /// Empty if `part` holds no shape. Throws Overflow only with no limit on the capacity.
  std::optional<RangeNeeds> judge(const Domain& part, int64_t capacity, Effort effort, const RunOrder* hint = nullptr);

  struct Limit {
    int64_t value = 0;                 ///< 0 where not even the least fits.
    std::optional<RangeNeeds> needs;   ///< At `value`.
    std::optional<RangeNeeds> beyond;  ///< At the least value above it that was seen not to fit.
  };
  /// The largest of `values` at which `partUpTo` fits, with the next one seen not to. The same on every run.
  Limit largestThatFits(const IntSet& values, llvm::function_ref<Domain(int64_t)> partUpTo, int64_t capacity);

  const Runtime& runtime() const { return runtime_; }
  const ProgramSizer& sizer() const { return sizer_; }
  PeakProver& prover() { return prover_; }

 private:
  Effort fullEffort_;  ///< What Effort::Full stands for in the search for reserved memory.
  const Runtime& runtime_;
  ProgramSizer sizer_;
  PeakProver prover_;
};

}  // namespace memplan
