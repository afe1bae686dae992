#pragma once

#include "planner/advice.h"
#include "planner/overhead.h"
#include "planner/validity.h"

namespace memplan {

std::string_view nameOf(Verdict verdict);

/// What a plan should hold beyond its verdict and figures.
struct PlanExtras {
  bool advice = false;
  bool certificate = false;
};

/// The live peak with one dimension at a smaller value, and the others at the worst shape.
struct Growth {
  size_t dimension = 0;
  int64_t value = 0;
  int64_t liveBytes = 0;
};

/// The longest prompt that fits beside the tokens to generate.
struct LongestPrompt {
  int64_t batch = 1;
  int64_t tokens = 0;
  bool fillsContext = false;  ///< The model is made for no more.
};

struct Plan {
  Job job;
  Verdict verdict = Verdict::DoesNotFit;
  std::string doubt;  ///< Why the verdict is undecided, with the remedy.
  Validity validity;
  /// Null where the model accepts no shape. Of the rest, only `batch` and `maxBatch` are set then.
  std::shared_ptr<const Runtime> runtime;

  // As in a Decision.
  int64_t batch = 1;
  bool batchIsRejected = false;
  std::optional<int64_t> maxBatch;
  Domain domain;

  Overhead overhead;
  PeakProof live;
  Basis liveBasis = Basis::Proved;
  size_t confirmedLemmas = 0;
  SizedRun worst;                          ///< At `live.witness`.
  std::optional<WorkspacePeak> workspace;  ///< Likewise.
  /// Under the budget if the plan fits, else under `neededBytes`. Without those it does not hold, and has only the live
  /// bytes.
  Fit fit;
  Basis reservedBasis = Basis::Simulated;
  /// Why it does not fit or, if it does, why the next batch does not.
  std::optional<Answer> obstacle;
  /// About the least budget in which it fits. Empty where it fits the one given, or more memory is not the remedy.
  std::optional<int64_t> neededBytes;

  std::vector<Growth> growth;
  std::vector<Advice> advice;
  /// Where outputs pile up: the first batch, counted from 1, that fails at the worst shape. It has no margin.
  std::optional<int64_t> diesAtBatch;
  std::optional<LongestPrompt> longestPrompt;
  std::string certificate;

  int64_t totalBytes() const { return fit.reservedBytes + overhead.bytes; }
  int64_t weightBytes() const { return runtime->program().weightBytes(); }
  /// Runs that really fail, if the obstacle has any.
  const RunOrder* failure() const { return obstacle && obstacle->fit.order.fails() ? &obstacle->fit.order : nullptr; }
  /// The first of this kind; null for none.
  const Advice* adviceOf(Advice::Kind kind) const;
  /// The step at which the live bytes peak.
  Step peakStep() const;
  std::string_view peakPhase() const;
  /// The buffers that are alive there, the largest first.
  std::vector<BufferId> buffersAtPeak() const;
  /// Of those buffers; empty where the program has none of this kind at any time.
  std::optional<int64_t> bytesAtPeak(Buffer::Kind kind) const;
};

/// Throws BadInput or Undecided.
Plan makePlan(const ModelView& model, const Job& job, PlanExtras extras = {});
/// Quicker, for a job that differs from the plan's only in its batch, its budget's bytes, tuning or the limit.
Plan replan(const ModelView& model, const Plan& plan, const Job& job);

}  // namespace memplan
