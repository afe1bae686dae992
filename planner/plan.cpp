#include "planner/plan.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "core/byte_size.h"
#include "core/parallel.h"
#include "core/search.h"
#include "core/shape_set.h"

namespace memplan {
namespace {

/// The sizes that are tried for what a job needs are this far apart.
constexpr double kNeedStep = 1.0 + 1.0 / 64;
/// One that the judge does not confirm is raised this often at the most, by ever more.
constexpr int kMostNeedRaises = 24;

std::vector<Growth> measureGrowth(const Domain& domain, const Point& worst, const ProgramSizer& sizer) {
  const ShapeSet shapes(domain);
  std::vector<Growth> growth;
  for (size_t i = 0; i < worst.size(); ++i) {
    const IntSet& values = domain.dimensions[i].values;
    Point smaller = worst;
    smaller[i] = values.atOrBelow(worst[i] / 2).value_or(values.hull().lo);
    if (smaller != worst && shapes.contains(smaller))
      growth.push_back({i, smaller[i], sizer.at(smaller).peakLiveBytes});
  }
  return growth;
}

class PlanMaker {
 public:
  PlanMaker(const ModelView& model, Plan& plan, PlanExtras extras)
      : model_(model),
        plan_(plan),
        job_(plan.job),
        extras_(extras),
        accepted_(plan.validity.accepted),
        judge_(plan.runtime, accepted_, job_.effort),
        capacity_(capacityOf(*plan.runtime, job_.budget)) {}

  void make() {
    std::optional<Adviser> adviser;
    if (extras_.advice || job_.runtime.tuned) adviser.emplace(model_, accepted_, job_, judge_);
    Decision decision;
    forEachInParallel(extras_.advice ? 2 : 1, [&](size_t task) {
      task == 0 ? void(decision = decide(judge_, model_, accepted_, job_)) : adviser->prepare();
    });
    takeVerdict(decision);
    takeFigures(decision.answer);
    if (adviser) plan_.advice = extras_.advice ? adviser->advise(plan_) : adviser->adviseTuned(plan_);
    if (extras_.advice && job_.budget.bytes && !plan_.batchIsRejected) {
      plan_.diesAtBatch = findFatalBatch(*model_.graph, job_.runtime, job_.budget.capability, plan_.live.witness,
                                         *job_.budget.bytes - overheadOf(*plan_.runtime, job_.budget).bytes);
    }
  }

 private:
  void takeVerdict(const Decision& decision) {
    plan_.batch = decision.batch;
    plan_.batchIsRejected = decision.batchIsRejected;
    plan_.maxBatch = decision.maxBatch;
    plan_.domain = decision.domain;
    plan_.verdict = decision.verdict();
    if (plan_.verdict == Verdict::Undecided)
      plan_.doubt = "the proof of the peak ran out of time with its bound above the budget; narrow the ranges";
    if (plan_.verdict == Verdict::Fits && !model_.doubt.empty())
      plan_.verdict = Verdict::Undecided, plan_.doubt = model_.doubt;

    const auto next = batchesOf(accepted_).atOrAbove(decision.maxBatch.value_or(kInfinity - 1) + 1);
    if (!decision.answer.fits()) {
      plan_.obstacle = decision.answer;
    } else if (next && extras_.advice) {
      const Answer& beyond = judge_.ask({upToBatch(accepted_, *next)}, capacity_);
      if (!beyond.fits()) plan_.obstacle = beyond;
    }
  }

  void takeFigures(const Answer& answer) {
    plan_.live = answer.live.front();
    plan_.fit = answer.fits() ? answer.fit : Fit{.reservedBytes = plan_.live.bytes};
    const bool lacksMemory =
        !answer.fits() && !answer.refusal && answer.fit.cause.empty() && answer.fit.bindingSetting.empty();
    if (job_.budget.bytes ? lacksMemory : answer.fits() && extras_.advice) findNeed();
    plan_.overhead = overheadOf(*plan_.runtime, job_.budget, plan_.fit.reservedBytes);
    const ProgramSizer& sizer = plan_.runtime->sizer();
    plan_.worst = sizer.at(plan_.live.witness);
    plan_.workspace = findWorkspacePeak(sizer.program(), plan_.worst);
    plan_.confirmedLemmas = judge_.prover().confirm(plan_.live);
    plan_.liveBasis = plan_.live.isExact() ? Basis::Proved : Basis::Bounded;
    if (plan_.runtime->facts().isEstimate) plan_.liveBasis = plan_.reservedBasis = Basis::Estimated;
    plan_.growth = measureGrowth(plan_.domain, plan_.live.witness, sizer);
    if (extras_.certificate) plan_.certificate = judge_.prover().certificate(plan_.domain, plan_.live);
  }

  /// An allocator that takes what it can get may hold in far less.
  int64_t leastCapacityBelow(int64_t most, int64_t least) {
    const auto at = [&](int64_t steps) { return std::llround(static_cast<double>(most) / std::pow(kNeedStep, steps)); };
    const auto count = static_cast<int64_t>(std::log(static_cast<double>(most + 1) / static_cast<double>(least + 1)) /
                                            std::log(kNeedStep));
    return at(lastPassing(
        std::max<int64_t>(count, 0), [&](int64_t steps) { return judge_.glance({plan_.domain}, at(steps)); },
        [&](int64_t steps) { return judge_.ask({plan_.domain}, at(steps)).fits(); }));
  }

  /// The figure is one that a plan with that very budget, as it is printed, confirms.
  void findNeed() {
    const Answer& unlimited = judge_.ask({plan_.domain}, kInfinity);
    if (!unlimited.fits() || (job_.budget.bytes && !unlimited.fit.cause.empty())) {
      if (plan_.obstacle)
        plan_.obstacle->fit.bindingSetting = unlimited.fit.bindingSetting,
        plan_.obstacle->fit.cause = unlimited.fit.cause;
      return;
    }
    const int64_t tooLittle = job_.budget.bytes ? capacity_ : plan_.live.bytes - 1;
    const Fit& free = unlimited.fit;
    int64_t capacity = free.leastCapacity
                           ? *free.leastCapacity
                           : leastCapacityBelow(free.reservedBytes, std::max(tooLittle, plan_.live.bytes));
    capacity = std::max(capacity, tooLittle + 1);
    Job job = job_;
    job.inputs.batch = batchesOf(plan_.domain).hull().hi;
    for (int raises = 0; raises < kMostNeedRaises && capacity < limits::kBytes / 4; ++raises) {
      job.budget.bytes = roundUpToPrintable(capacity + overheadOf(*plan_.runtime, job.budget, capacity + 1).bytes);
      if (const Decision decision = decide(judge_, model_, accepted_, job); decision.fits()) {
        plan_.neededBytes = job.budget.bytes;
        if (job_.budget.bytes) plan_.fit = decision.answer.fit, plan_.fit.reservedBytes = capacity;
        return;
      }
      capacity = std::llround(static_cast<double>(capacity + 1) * std::pow(kNeedStep, raises + 1));
    }
  }

  const ModelView& model_;
  Plan& plan_;
  const Job& job_;
  PlanExtras extras_;
  const Domain& accepted_;
  Judge judge_;
  int64_t capacity_;
};

}  // namespace

std::string_view nameOf(Verdict verdict) {
  constexpr std::string_view kNames[] = {"fits", "does_not_fit", "undecided"};
  return kNames[static_cast<size_t>(verdict)];
}

const Advice* Plan::adviceOf(Advice::Kind kind) const {
  const auto found = std::ranges::find(advice, kind, &Advice::kind);
  return found != advice.end() ? &*found : nullptr;
}

Step Plan::peakStep() const {
  const AllocationProgram& program = runtime->program();
  return program.events.empty() ? Step{"(weights)", ""} : program.steps[program.events[worst.peakEvent].step];
}

std::string_view Plan::peakPhase() const {
  const std::vector<std::string_view>& phases = runtime->facts().phases;
  const std::vector<Event>& events = runtime->program().events;
  return phases.empty() || events.empty() ? "" : phases[events[worst.peakEvent].step];
}

std::vector<BufferId> Plan::buffersAtPeak() const {
  const AllocationProgram& program = runtime->program();
  std::vector<bool> alive(program.buffers.size());
  for (const Event& event : llvm::makeArrayRef(program.events).take_front(worst.peakEvent + 1)) {
    alive[event.buffer] = event.allocates;
  }
  std::vector<BufferId> buffers;
  for (BufferId buffer = 0; buffer < alive.size(); ++buffer) {
    if (alive[buffer] && worst.bufferBytes[buffer] > 0) buffers.push_back(buffer);
  }
  llvm::stable_sort(buffers, [&](BufferId a, BufferId b) { return worst.bufferBytes[a] > worst.bufferBytes[b]; });
  return buffers;
}

std::optional<int64_t> Plan::bytesAtPeak(Buffer::Kind kind) const {
  const std::vector<Buffer>& buffers = runtime->program().buffers;
  if (std::ranges::find(buffers, kind, &Buffer::kind) == buffers.end()) return std::nullopt;
  int64_t bytes = 0;
  for (const BufferId buffer : buffersAtPeak()) bytes += buffers[buffer].kind == kind ? worst.bufferBytes[buffer] : 0;
  return bytes;
}

Plan makePlan(const ModelView& model, const Job& job, PlanExtras extras) {
  Plan plan{.job = job, .validity = findValidity(*model.asked, model.graph->requirements)};
  if (plan.validity.acceptsNothing) {
    plan.batch = job.inputs.batch.value_or(1);
    if (job.budget.bytes && batchesOf(*model.asked).count() > 1) plan.maxBatch = 0;
    return plan;
  }
  plan.runtime = loadRuntime(*model.graph, job.runtime, job.budget.capability);
  PlanMaker(model, plan, extras).make();
  return plan;
}

Plan replan(const ModelView& model, const Plan& plan, const Job& job) {
  if (!plan.runtime) return plan;
  Plan other{.job = job, .validity = plan.validity, .runtime = plan.runtime->reconfigured(job.runtime)};
  if (!other.runtime) other.runtime = plan.runtime;
  PlanMaker(model, other, {}).make();
  return other;
}

}  // namespace memplan
