#include "planner/advice.h"

#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/parallel.h"
#include "planner/plan.h"

namespace memplan {
namespace {

/// A change that saves under one part in this many of the bytes in use is no advice.
constexpr int64_t kLeastSaving = 50;

/// The tensors and the workspace beside them, at their peak.
int64_t bytesInUse(const Runtime& runtime, const Point& shape) {
  const SizedRun run = runtime.sizer().at(shape);
  return run.peakLiveBytes + findWorkspacePeak(runtime.program(), run).value_or(WorkspacePeak()).addedBytes;
}

Job tunedFrom(Job job) {
  job.runtime.tuned = true;
  return job;
}

/// The sides of an image that can shrink, or else the dimension that weighs most.
std::vector<size_t> dimensionsToShrink(const Plan& plan) {
  const std::vector<Dimension>& dimensions = plan.domain.dimensions;
  std::vector<Growth> growth = plan.growth;
  llvm::erase_if(growth, [&](const Growth& g) { return dimensions[g.dimension].role == AxisRole::Batch; });
  if (growth.empty()) return {};
  const size_t heaviest = std::ranges::min(growth, {}, &Growth::liveBytes).dimension;
  const auto isSide = [&](size_t i) {
    return dimensions[i].role == AxisRole::Height || dimensions[i].role == AxisRole::Width;
  };
  std::vector<size_t> chosen;
  for (const Growth& g : growth)
    if (g.dimension == heaviest || (isSide(g.dimension) && isSide(heaviest))) chosen.push_back(g.dimension);
  return chosen;
}

}  // namespace

Adviser::Adviser(const ModelView& model, const Domain& accepted, const Job& job, Judge& judge)
    : model_(model), accepted_(accepted), job_(job), judge_(judge) {
  if (judge.runtime()->canTune())
    tunedJudge_.emplace(judge.runtime()->reconfigured(tunedFrom(job).runtime), accepted, job.effort);
}

void Adviser::prepare() {
  if (tunedJudge_) decide(*tunedJudge_, model_, accepted_, tunedFrom(job_));
}

std::vector<Advice> Adviser::advise(const Plan& plan) {
  Job job = job_;
  job.inputs.batch = plan.batch;
  std::vector<Advice> advice = adviseTuned(plan);
  if (plan.batchIsRejected) return advice;
  if (plan.verdict == Verdict::DoesNotFit && job.budget.bytes && plan.maxBatch.value_or(0) == 0) {
    auto smaller = adviseSmallerShapes(plan, judge_, job);
    if (!smaller && tunedJudge_ && !advice.front().fits && advice.front().maxBatch.value_or(0) == 0)
      smaller = adviseSmallerShapes(plan, *tunedJudge_, tunedFrom(job));
    if (smaller) advice.push_back(std::move(*smaller));
  }
  if (auto card = adviseCard(plan, job)) advice.push_back(std::move(*card));
  llvm::append_range(advice, adviseChanges(plan, job));
  return advice;
}

Advice Adviser::judged(Advice::Kind kind, Judge& judge, const Job& job) const {
  const Decision decision = decide(judge, model_, accepted_, job);
  return {kind,
          job,
          "",
          judge.runtime(),
          decision.fits(),
          decision.maxBatch,
          decision.answer.live.front().bytes,
          decision.answer.fit};
}

std::vector<Advice> Adviser::adviseTuned(const Plan& plan) {
  if (!tunedJudge_ && !(job_.runtime.tuned && plan.runtime->facts().hasTunedSettings)) return {};
  Job job = tunedFrom(job_);
  job.inputs.batch = plan.batch;
  Judge& judge = tunedJudge_ ? *tunedJudge_ : judge_;
  Advice advice = judged(Advice::Kind::Tuned, judge, job);
  if (!advice.fit.holds) advice.fit = judge.ask({upToBatch(accepted_, *job.inputs.batch)}, kInfinity).fit;
  if (advice.maxBatch > 0) {
    advice.maxBatchRegionBytes =
        judge.ask({upToBatch(accepted_, *advice.maxBatch)}, capacityOf(*judge.runtime(), job.budget)).fit.regionBytes;
  }
  return {advice};
}

std::optional<Advice> Adviser::adviseSmallerShapes(const Plan& plan, Judge& judge, Job job) const {
  const std::vector<size_t> chosen = dimensionsToShrink(plan);
  if (chosen.empty()) return std::nullopt;
  IntSet values;
  int64_t least = 0;
  for (const size_t dimension : chosen) {
    values.add(accepted_.dimensions[dimension].values);
    least = std::max(least, accepted_.dimensions[dimension].values.hull().lo);
  }
  job.inputs.batch = batchesOf(accepted_).hull().lo;
  const auto partsUpTo = [&](int64_t most) {
    job.inputs.atMost.clear();
    for (const size_t dimension : chosen)
      if (most < accepted_.dimensions[dimension].values.hull().hi)
        job.inputs.atMost.emplace_back(accepted_.dimensions[dimension].name, most);
    return std::vector{upToBatch(shapesOf(job, accepted_), 0)};
  };
  const int64_t most =
      judge.largest(values.within({least, values.hull().hi - 1}), partsUpTo, capacityOf(*judge.runtime(), job.budget));
  if (most == 0) return std::nullopt;
  partsUpTo(most);
  const Advice advice = judged(Advice::Kind::SmallerShapes, judge, job);
  return advice.fits ? std::optional(advice) : std::nullopt;
}

std::optional<Advice> Adviser::adviseCard(const Plan& plan, const Job& job) try {
  if (!plan.neededBytes || !plan.runtime->facts().usesGpu() || !model_.doubt.empty()) return std::nullopt;
  std::vector<const Device*> cards;
  for (const Device& device : listedDevices())
    if (device.kind == Device::Kind::Card && device.totalBytes >= *plan.neededBytes) cards.push_back(&device);
  llvm::stable_sort(cards, [](const Device* a, const Device* b) { return a->totalBytes < b->totalBytes; });
  // A card decides its kernels' workspace.
  std::map<int, Judge> judges;
  for (const Device* card : cards) {
    Job moved = job.within(Budget::of(*card));
    moved.runtime.allowsUnknownScratch = false;
    const int capability = moved.budget.capability;
    if (capability != job.budget.capability && !judges.contains(capability))
      judges.try_emplace(capability, loadRuntime(*model_.graph, moved.runtime, capability), accepted_, job.effort);
    Judge& judge = capability != job.budget.capability ? judges.at(capability) : judge_;
    if (!judge.glance({plan.domain}, capacityOf(*judge.runtime(), moved.budget))) continue;
    if (Advice advice = judged(Advice::Kind::OtherCard, judge, moved); advice.fits) return advice;
  }
  return std::nullopt;
} catch (const Undecided&) {
  return std::nullopt;  // No verdict can be given for any card.
} catch (const BadInput&) {
  return std::nullopt;  // A saved trace is for some cards alone.
}

std::vector<Advice> Adviser::adviseChanges(const Plan& plan, const Job& job) const {
  const int64_t inUse = bytesInUse(*plan.runtime, plan.live.witness);
  std::vector<Alternative> helpful;
  std::vector<std::unique_ptr<Judge>> judges;
  for (Alternative& change : plan.runtime->alternatives(*model_.graph, plan.live.witness)) {
    try {
      std::shared_ptr<const Runtime> runtime = loadRuntime(*model_.graph, change.options, job.budget.capability);
      if (bytesInUse(*runtime, plan.live.witness) > inUse - inUse / kLeastSaving) continue;
      judges.push_back(std::make_unique<Judge>(std::move(runtime), accepted_, job.effort));
      helpful.push_back(std::move(change));
    } catch (const BadInput&) {
      // It does not apply, as a fused form to an optimizer that has none.
    } catch (const Undecided&) {
      // The model's code does not take it.
    }
  }
  std::vector<Advice> advice(helpful.size());
  forEachInParallel(advice.size(), [&](size_t i) {
    const Job changed = job.under(helpful[i].options);
    // With no budget, the live bytes are all there is to say.
    // Nor need a batch be judged again that is far below the largest.
    const auto largest = findLargestBatch(*judges[i], model_, accepted_, changed);
    advice[i] = job.budget.bytes && largest.value_or(0) < 2 * plan.batch
                    ? judged(Advice::Kind::Change, *judges[i], changed)
                    : Advice{.job = changed,
                             .runtime = judges[i]->runtime(),
                             .fits = true,
                             .maxBatch = largest,
                             .liveBytes = judges[i]->prover().prove(plan.domain)->bytes};
    advice[i].summary = helpful[i].summary;
  });
  // One that saves only workspace must show in the batch.
  std::erase_if(advice, [&](const Advice& change) {
    return change.liveBytes >= plan.live.bytes && change.maxBatch <= plan.maxBatch &&
           (!change.fits || plan.verdict == Verdict::Fits);
  });
  llvm::stable_sort(advice, [](const Advice& a, const Advice& b) { return a.liveBytes < b.liveBytes; });
  return advice;
}

}  // namespace memplan
