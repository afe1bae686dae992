#pragma once

#include <map>

#include "cost_models/runtime.h"
#include "planner/proof/prover.h"

namespace memplan {

/// A shape that breaks one of AllocationProgram::limits.
struct Refusal {
  Requirement limit;
  Point shape;
};

/// Whether some shapes hold in some capacity, with the evidence.
struct Answer {
  Verdict verdict = Verdict::DoesNotFit;
  std::vector<PeakProof> live;  ///< For each part that holds a shape.
  std::optional<Refusal> refusal;
  Fit fit;  ///< The runtime is not asked where it refuses a shape, or the live bytes alone are too many.

  bool fits() const { return verdict == Verdict::Fits; }
};

/// The one judge of fit: every verdict, batch and piece of advice rests on its answers. It proves the live bytes, holds
/// the shapes against the runtime's limits, and asks the runtime about its allocator.
class Judge {
 public:
  /// It is asked only about parts of `accepted` that differ from it in the ends of their ranges.
  Judge(std::shared_ptr<const Runtime> runtime, const Domain& accepted, int effort);

  /// The parts' shapes come in any order, in one process. `capacity` is the budget less the overhead. Throws Overflow
  /// only where that is unlimited.
  const Answer& ask(const std::vector<Domain>& parts, int64_t capacity) { return ask(parts, capacity, effort_); }
  /// Its "no" is final, and its "yes" only steers a search.
  bool glance(const std::vector<Domain>& parts, int64_t capacity) {
    return ask(parts, capacity, FitQuestion::kGlance).fits();
  }
  /// The largest of `values` at which `partsUpTo` fits; 0 for none.
  int64_t largest(const IntSet& values, llvm::function_ref<std::vector<Domain>(int64_t)> partsUpTo, int64_t capacity);

  const std::shared_ptr<const Runtime>& runtime() const { return runtime_; }
  PeakProver& prover() { return prover_; }

 private:
  const Answer& ask(const std::vector<Domain>& parts, int64_t capacity, int effort);
  /// An answer but for the runtime's part, which is the slow one and can run beside others.
  struct Draft {
    Answer answer;
    std::optional<FitQuestion> question;  ///< Empty where the answer is complete.
    int64_t witnessedBytes = 0;
    int64_t unseenBytes = 0;  ///< Where a proof is open, some shape may have this much more than any that is known.
  };

  Draft draft(const std::vector<Domain>& parts, int64_t capacity, int effort);
  Answer complete(Draft draft) const;
  void askTogether(const std::vector<std::vector<Domain>>& questions, int64_t capacity);
  std::optional<Refusal> findRefusal(const ShapeRange& range) const;

  std::shared_ptr<const Runtime> runtime_;
  int effort_;
  PeakProver prover_;
  std::vector<Expr> breaches_;  ///< For each limit: 1 where it is broken.
  Evaluator anyBreach_;
  std::map<std::vector<int64_t>, Answer> answers_;
};

}  // namespace memplan
