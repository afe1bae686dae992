#include "planner/traced_batch.h"

#include "planner/overhead.h"

namespace memplan {

int64_t findLargestTracedBatch(const ModelView& model, const Job& job, int64_t first,
                               llvm::function_ref<void(int64_t)> traceAt) {
  constexpr int kMostTraces = 6;
  // A trace's time grows with its batch.
  constexpr int64_t kMostBatch = 512;
  constexpr int64_t kNearEnough = 20;
  int64_t fitting = 0;
  int64_t failing = std::max(kMostBatch, first) + 1;
  std::optional<std::pair<int64_t, int64_t>> earlier;  // A batch, and what it needs.
  int64_t batch = first;
  for (int traces = 0; traces < kMostTraces; ++traces) {
    traceAt(batch);
    const Domain shapes = upToBatch(*model.asked, batch);
    Judge judge(loadRuntime(*model.graph, job.runtime, job.budget.capability), shapes, job.effort);
    const int64_t capacity = capacityOf(*judge.runtime(), job.budget);
    const int64_t need = judge.ask({shapes}, kInfinity).fit.reservedBytes;
    (judge.ask({shapes}, capacity).fits() ? fitting : failing) = batch;
    const auto [otherBatch, otherNeed] = earlier.value_or(std::pair{0, judge.runtime()->facts().certainBytes});
    const double perSample =
        std::max(static_cast<double>(need - otherNeed) / static_cast<double>(batch - otherBatch), 1.0);
    const double guess = static_cast<double>(batch) + static_cast<double>(capacity - need) / perSample;
    earlier = {batch, need};
    if (failing - fitting <= std::max<int64_t>(fitting / kNearEnough, 1)) break;
    batch = static_cast<int64_t>(std::clamp<double>(guess, fitting + 1, failing - 1));
  }
  return std::max<int64_t>(fitting, 1);
}

}  // namespace memplan
