#include "planner/length_advice.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/text.h"

namespace memplan {

void adviseLengths(Plan& plan, const ModelView& wider, const std::string& dimension) {
  const size_t length = wider.asked->indexOf(dimension, "--dim");
  const IntSet& lengths = wider.asked->dimensions[length].values;
  Job job = plan.job;
  Judge judge(loadRuntime(*wider.graph, job.runtime, job.budget.capability), *wider.asked, job.effort);
  const int64_t asked = plan.domain.dimensions[plan.domain.indexOf(dimension, "--dim")].values.hull().hi;
  if (!job.runtime.torch.train) {
    const int64_t batch = job.inputs.batch.value_or(1);
    const auto upTo = [&](int64_t most) {
      return std::vector{upToBatch(*wider.asked, batch).within(length, {0, most})};
    };
    // The plan's own verdict stands, whatever the search's grid makes of it.
    const bool holdsAsked = batch <= plan.maxBatch.value_or(plan.verdict == Verdict::Fits ? batch : 0);
    const IntSet open = lengths.within(holdsAsked ? Interval{asked + 1, kInfinity} : Interval{0, asked - 1});
    const int64_t found = open.empty() ? 0 : judge.largest(open, upTo, capacityOf(*judge.runtime(), job.budget));
    const int64_t longest = std::max(found, holdsAsked ? asked : 0);
    plan.longestPrompt = {batch, longest, longest == lengths.hull().hi};
    return;
  }
  if (!lengths.contains(asked / 2)) return;
  job.inputs.batch = plan.batch;
  job.inputs.atMost = {{dimension, asked / 2}};
  const auto largest = findLargestBatch(judge, wider, *wider.asked, job);
  const Advice halved{
      .job = job,
      .summary = fmt::format("sequences of at most {}", withCommas(asked / 2)),
      .fits = largest ? plan.batch <= *largest : decide(judge, wider, *wider.asked, job).fits(),
      .maxBatch = largest,
      .liveBytes = judge.prover().prove(upToBatch(shapesOf(job, *wider.asked), plan.batch)).value_or(plan.live).bytes};
  if (halved.liveBytes >= plan.live.bytes) return;
  plan.advice.insert(llvm::find_if(plan.advice,
                                   [&](const Advice& other) {
                                     return other.kind == Advice::Kind::Change && other.liveBytes > halved.liveBytes;
                                   }),
                     halved);
}

}  // namespace memplan
