#include "planner/batch_decision.h"

#include "core/error.h"
#include "planner/overhead.h"

namespace memplan {

Domain shapesOf(const Job& job, Domain accepted) {
  for (const auto& [name, most] : job.inputs.atMost)
    accepted = accepted.within(accepted.indexOf(name, "--dim"), {0, most});
  return accepted;
}

IntSet batchesOf(const Domain& accepted) {
  const auto batch = accepted.find(AxisRole::Batch);
  return batch ? accepted.dimensions[*batch].values : IntSet(Interval::of(1));
}

Domain upToBatch(const Domain& accepted, int64_t batch) {
  const auto dimension = accepted.find(AxisRole::Batch);
  return dimension ? accepted.within(*dimension, {0, std::max(batch, batchesOf(accepted).hull().lo)}) : accepted;
}

std::optional<int64_t> findLargestBatch(Judge& judge, const ModelView& model, const Domain& accepted, const Job& job) {
  if (!job.budget.bytes || (batchesOf(*model.asked).count() <= 1 && !model.batchIsOpen)) return std::nullopt;
  const Domain shapes = shapesOf(job, accepted);
  return judge.largest(
      batchesOf(shapes), [&](int64_t batch) { return std::vector{upToBatch(shapes, batch)}; },
      capacityOf(*judge.runtime(), job.budget));
}

Decision decide(Judge& judge, const ModelView& model, const Domain& accepted, const Job& job) {
  const Domain shapes = shapesOf(job, accepted);
  const IntSet batches = batchesOf(shapes);
  const int64_t capacity = capacityOf(*judge.runtime(), job.budget);
  const auto upTo = [&](int64_t batch) { return std::vector{upToBatch(shapes, batch)}; };
  Decision decision{.maxBatch = findLargestBatch(judge, model, accepted, job)};
  const int64_t open = std::max(decision.maxBatch.value_or(0), batches.hull().lo);
  decision.batch = job.inputs.batch.value_or(model.batchIsOpen ? open : batches.hull().hi);
  decision.batchIsRejected = !batches.contains(decision.batch);
  decision.domain = upToBatch(shapes, decision.batch);
  decision.answer = judge.ask({decision.domain}, capacity);
  if (decision.answer.live.empty())
    throw BadInput("no shape meets every constraint at this batch; loosen --where, or raise --batch");
  if (!decision.maxBatch) return decision;

  const int64_t judged = batchesOf(decision.domain).hull().hi;
  if (!decision.answer.fits() && judged <= *decision.maxBatch) {
    // Its shapes are among those of the largest batch, whose grid passed over this failure.
    decision.maxBatch = judge.largest(batches.within({0, judged - 1}), upTo, capacity);
  } else if (decision.answer.fits() && judged > *decision.maxBatch) {
    decision.answer = {.live = decision.answer.live};
  }
  return decision;
}

}  // namespace memplan
