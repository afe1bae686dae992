#pragma once

#include "planner/budget.h"
#include "planner/range_judge.h"
#include "planner/validity.h"

namespace memplan {

enum class Verdict : uint8_t { Fits, DoesNotFit, Undecided };
std::string_view nameOf(Verdict verdict);

struct PlanRequest {
  RuntimeOptions runtime;
  Budget budget;
  /// Batches up to this are judged. Without it: the largest that fits if `batchIsOpen`, else all in the domain.
  std::optional<int64_t> batch;
  bool batchIsOpen = false;
  bool wantsCertificate = false;
  /// Also search the tuned settings, the sizes that would fit, and the smallest listed device.
  bool wantsAdvice = true;
  /// Of the search for reserved memory. With less than the usual, a plan serves to compare options, and is no verdict.
  Effort effort;
  /// Why the graph may not be the one that will run. A plan that would fit is then undecided.
  std::string doubt;
};

/// The same model under the runtime's recommended settings.
struct TunedPlan {
  std::shared_ptr<const Runtime> runtime;
  std::optional<int64_t> maxBatch;
  int64_t maxBatchRegionBytes = 0;
  // The rest is at the plan's batch.
  bool fits = false;
  ReservedResult reserved;
  int64_t totalBytes = 0;
};

/// The live peak with one dimension at a smaller value, and the others at the worst shape.
struct Growth {
  size_t dimension = 0;
  int64_t value = 0;
  int64_t liveBytes = 0;
};

/// The dimensions must be at most this for the least batch to fit.
struct SizeLimit {
  std::vector<size_t> dimensions;
  int64_t value = 0;
  bool tuned = false;  ///< Only under the tuned settings.
};

struct Plan {
  Verdict verdict = Verdict::DoesNotFit;
  /// Why the verdict is undecided, with the remedy.
  std::string doubt;
  Validity validity;
  std::optional<int64_t> budgetBytes;
  std::string device;
  /// Null where the model accepts no shape. Nothing below is set then.
  std::shared_ptr<const Runtime> runtime;

  int64_t batch = 1;
  bool batchIsRejected = false;     ///< By the model itself. The figures are for the accepted batches below it.
  std::optional<int64_t> maxBatch;  ///< Empty with no budget, or no batch that varies.
  Domain domain;                    ///< The accepted shapes up to `batch`.

  Overhead overhead;
  PeakProof live;
  Basis liveBasis = Basis::Proved;
  size_t confirmedLemmas = 0;
  SizedRun worst;  ///< At `live.witness`.
  /// Under the budget if the plan fits, else with no limit: what it would need.
  ReservedResult reserved;
  Basis reservedBasis = Basis::Simulated;
  /// Runs that fail under the budget: at the next batch if the plan fits. Empty where the live bytes alone are too
  /// many.
  std::optional<RunOrder> failure;
  std::optional<TunedPlan> tuned;
  /// Where the versions whose memory decays set the limit: about the largest batch under the others.
  std::optional<int64_t> maxBatchWithoutDecay;

  std::vector<Growth> growth;
  std::optional<SizeLimit> sizeLimit;  ///< Where not even the least batch fits.
  std::string certificate;
  /// The whole discrete card with the least memory that holds batches up to `deviceBatch`. Null for none.
  const Device* smallestDevice = nullptr;
  int64_t deviceBatch = 1;

  int64_t totalBytes() const { return reserved.bytes + overhead.bytes; }
  int64_t weightBytes() const { return runtime->program().weightBytes(); }
  /// The step at which the live bytes peak.
  Step peakStep() const;
  std::string_view peakPhase() const;
  /// The buffers that are alive there, the largest first.
  std::vector<BufferId> buffersAtPeak() const;
};

/// Throws BadInput or Undecided. The plan refers to the graph's formulas, so their pool must outlive it.
Plan makePlan(const Graph& graph, const Domain& asked, const PlanRequest& request);

}  // namespace memplan
