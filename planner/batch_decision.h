#pragma once

#include "job/job.h"
#include "planner/judge.h"

namespace memplan {

/// An imported model, as the planner sees it. Plans refer to the graph's formulas, so their pool must outlive them.
struct ModelView {
  const Graph* graph = nullptr;
  const Domain* asked = nullptr;
  bool batchIsOpen = false;  ///< The batch has no range of its own.
  /// Why the graph may not be the one that will run. A plan that would fit is then undecided.
  std::string doubt;
};

/// The verdict on one job.
struct Decision {
  int64_t batch = 1;                ///< The job's; else the largest that fits if it is open; else the top of its range.
  bool batchIsRejected = false;     ///< By the model itself. The rest is then of the accepted batches below it.
  std::optional<int64_t> maxBatch;  ///< Empty with no budget, or no batch that varies.
  Domain domain;                    ///< The accepted shapes up to `batch`.

  Answer answer;  ///< For `domain`.

  Verdict verdict() const { return batchIsRejected ? Verdict::DoesNotFit : answer.verdict; }
  bool fits() const { return verdict() == Verdict::Fits; }
};

/// `accepted`, within the job's own upper ends.
Domain shapesOf(const Job& job, Domain accepted);
/// With every batch up to this one, or with the least.
Domain upToBatch(const Domain& accepted, int64_t batch);
IntSet batchesOf(const Domain& accepted);

/// Empty with no budget, or no batch that varies.
std::optional<int64_t> findLargestBatch(Judge& judge, const ModelView& model, const Domain& accepted, const Job& job);

/// A batch fits only if it is at most the largest safe batch, so the two never disagree.
Decision decide(Judge& judge, const ModelView& model, const Domain& accepted, const Job& job);

}  // namespace memplan
