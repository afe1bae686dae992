#include "planner/plan.h"

#include <llvm/ADT/STLExtras.h>

#include <future>

#include "core/error.h"
#include "planner/advice.h"

namespace memplan {
namespace {

/// The accepted shapes, cut at one batch or another.
class Batches {
 public:
  explicit Batches(const Domain& accepted) : accepted_(accepted), dimension_(accepted.find(AxisRole::Batch)) {}

  IntSet values() const { return dimension_ ? accepted_.dimensions[*dimension_].values : IntSet(Interval::of(1)); }
  Domain upTo(int64_t batch) const {
    return dimension_ ? accepted_.within(*dimension_, {0, std::max(batch, values().hull().lo)}) : accepted_;
  }
  RangeJudge::Limit largest(RangeJudge& judge, int64_t capacity, int64_t atMost = kInfinity) const {
    return judge.largestThatFits(
        values().within({0, atMost}), [&](int64_t batch) { return upTo(batch); }, capacity);
  }

 private:
  const Domain& accepted_;
  std::optional<size_t> dimension_;
};

RangeNeeds judgeFully(RangeJudge& judge, const Domain& part, int64_t capacity) {
  auto needs = judge.judge(part, capacity, Effort::Full);
  if (!needs) throw BadInput("no shape meets every constraint at this batch; loosen --where, or raise --batch");
  return std::move(*needs);
}

/// Drops the runs that the failure does not need, so that the order is short enough to read and to try.
void shortenFailure(const RangeJudge& judge, int64_t capacity, RunOrder& order) {
  size_t runsLeft = affordableRuns(judge.runtime().program(), Effort::Full) / 4;
  for (size_t span = order.shapes.size() / 2; span > 0; span /= 2) {
    for (size_t first = 0; first + span < order.shapes.size() && runsLeft >= order.shapes.size();) {
      RunOrder shorter = order;
      shorter.shapes.erase(shorter.shapes.begin() + first, shorter.shapes.begin() + first + span);
      runsLeft -= shorter.shapes.size();
      replayOrder(judge.runtime(), judge.sizer(), capacity, shorter);
      if (shorter.outcomes.back().oom) {
        order = std::move(shorter);
      } else {
        first += span;
      }
    }
  }
}

class PlanMaker {
 public:
  PlanMaker(const PlanRequest& request, Plan& plan)
      : request_(request),
        plan_(plan),
        batches_(plan.validity.accepted),
        judge_(*plan.runtime, plan.validity.accepted, request.effort),
        capacity_(request.budget.capacityFor(*plan.runtime)) {}

  void make(bool batchVaries) {
    searches_ = batchVaries && request_.budget.bytes;
    // The tuned settings are searched on the second core.
    std::future<void> tunedSearch = startTuned();
    RangeNeeds needs = judgeAsConfigured();
    plan_.domain = batches_.upTo(plan_.batch);
    plan_.verdict = needs.fits && !plan_.batchIsRejected ? Verdict::Fits : Verdict::DoesNotFit;
    if (!needs.fits) needs = measureShortfall(needs);
    record(std::move(needs));
    DeviceAdvice device;
    if (request_.wantsAdvice) {
      adviseOnVersion();
      device = adviseOnDevice();
    }
    plan_.smallestDevice = device.card;
    if (tunedSearch.valid()) tunedSearch.get();
    finishTuned();
    if (request_.wantsAdvice) adviseOnSize(device.metLeak);
  }

 private:
  std::future<void> startTuned() {
    if (!request_.wantsAdvice || plan_.runtime->wantsRegion()) return {};
    std::shared_ptr<const Runtime> runtime = plan_.runtime->tuned();
    if (!runtime) return {};
    plan_.tuned = {.runtime = runtime};
    tunedJudge_.emplace(*runtime, plan_.validity.accepted);
    if (!searches_) return {};
    return std::async(std::launch::async, [this] {
      tunedLimit_ = batches_.largest(*tunedJudge_, request_.budget.capacityFor(tunedJudge_->runtime()));
    });
  }

  /// The largest batch does not depend on the one asked for, so `--batch` at one more than it never fits.
  RangeNeeds judgeAsConfigured() {
    const IntSet values = batches_.values();
    if (searches_) limit_ = batches_.largest(judge_, capacity_);
    const int64_t open = searches_ && limit_.value > 0 ? limit_.value : values.hull().lo;
    plan_.batch = request_.batch.value_or(request_.batchIsOpen ? open : values.hull().hi);
    plan_.batchIsRejected = !values.contains(plan_.batch);
    const int64_t judged = values.atOrBelow(plan_.batch).value_or(values.hull().lo);
    std::optional<RangeNeeds> needs;
    if (searches_ && judged >= limit_.value) needs = judged == limit_.value ? limit_.needs : limit_.beyond;
    if (!needs) {
      needs = judgeFully(judge_, batches_.upTo(judged), capacity_);
      if (!needs->fits) {
        limit_ = searches_ ? batches_.largest(judge_, capacity_, judged - 1) : RangeJudge::Limit();
        if (!limit_.beyond) limit_.beyond = needs;
      }
    }
    if (searches_) plan_.maxBatch = limit_.value;
    if (limit_.beyond && limit_.beyond->reserved.fails && !plan_.runtime->wantsRegion()) {
      plan_.failure = limit_.beyond->reserved.order;
      if (request_.effort != Effort::Quick) shortenFailure(judge_, capacity_, *plan_.failure);
    }
    return std::move(*needs);
  }

  /// What it needs on the smallest device that holds it, to a few percent.
  RangeNeeds squeeze(RangeNeeds unlimited) {
    for (int64_t capacity = std::max(capacity_, unlimited.live.bytes); capacity < unlimited.reserved.bytes;) {
      capacity += capacity / 16 + 1;
      if (!judge_.judge(plan_.domain, capacity, Effort::Quick)->fits) continue;
      if (RangeNeeds needs = judgeFully(judge_, plan_.domain, capacity); needs.fits && needs.reserved.bytes > capacity_)
        return needs;
    }
    return unlimited;
  }

  RangeNeeds measureShortfall(const RangeNeeds& failed) {
    RangeNeeds needs = judgeFully(judge_, plan_.domain, kInfinity);
    if (plan_.runtime->releasesCache()) {
      needs = squeeze(std::move(needs));
    } else if (plan_.failure) {
      RunOrder unlimited = *plan_.failure;
      replayOrder(*plan_.runtime, judge_.sizer(), kInfinity, unlimited);
      for (const RunOutcome& outcome : unlimited.outcomes) {
        if (outcome.peakReservedBytes <= needs.reserved.bytes) continue;
        needs.reserved.bytes = outcome.peakReservedBytes;
        needs.reserved.order = unlimited;
      }
    }
    needs.reserved.bytes = std::max(needs.reserved.bytes, failed.reserved.bytes);
    const int64_t unseen = needs.live.bytes - needs.live.witnessBytes;
    if (unseen > 0 && needs.reserved.bytes - unseen <= capacity_) {
      plan_.verdict = Verdict::Undecided;
      plan_.doubt = "the proof of the peak ran out of time with its bound above the budget; narrow the ranges";
    }
    return needs;
  }

  void record(RangeNeeds needs) {
    plan_.live = std::move(needs.live);
    plan_.reserved = std::move(needs.reserved);
    plan_.overhead = request_.budget.overheadFor(*plan_.runtime, plan_.reserved.bytes);
    plan_.worst = judge_.sizer().at(plan_.live.witness);
    plan_.confirmedLemmas = judge_.prover().confirm(plan_.live);
    plan_.liveBasis = plan_.live.isExact() ? Basis::Proved : Basis::Bounded;
    if (plan_.runtime->isEstimate()) plan_.liveBasis = plan_.reservedBasis = Basis::Estimated;
    plan_.growth = measureGrowth(plan_.domain, plan_.live.witness, judge_.sizer());
    if (request_.wantsCertificate) plan_.certificate = judge_.prover().certificate(plan_.domain, plan_.live);
  }

  void finishTuned() {
    const bool alreadyTuned = plan_.runtime->wantsRegion();
    if (alreadyTuned) plan_.tuned = {.runtime = plan_.runtime};
    if (!plan_.tuned) return;
    TunedPlan& tuned = *plan_.tuned;
    const RangeJudge::Limit& limit = alreadyTuned ? limit_ : tunedLimit_;
    if (searches_) tuned.maxBatch = limit.value;
    if (limit.needs) tuned.maxBatchRegionBytes = limit.needs->reserved.order.regionBytes;
    tuned.reserved = alreadyTuned ? plan_.reserved
                     : limit.needs && limit.value == plan_.batch
                         ? limit.needs->reserved
                         : judgeFully(*tunedJudge_, plan_.domain, kInfinity).reserved;
    tuned.totalBytes = tuned.reserved.bytes + request_.budget.overheadFor(*tuned.runtime, tuned.reserved.bytes).bytes;
    tuned.fits = tuned.reserved.bytes <= request_.budget.capacityFor(*tuned.runtime) && !tuned.reserved.fails &&
                 !plan_.batchIsRejected && plan_.batch <= tuned.maxBatch.value_or(kInfinity);
  }

  void adviseOnVersion() {
    constexpr Effort kRough = {15};
    if (!searches_ || !plan_.failure || !plan_.runtime->decays(plan_.failure->variant)) return;
    const auto others = plan_.runtime->withoutDecay();
    if (!others) return;
    RangeJudge judge(*others, plan_.validity.accepted, kRough);
    const int64_t batch = batches_.largest(judge, capacity_).value;
    if (batch > limit_.value + limit_.value / 4) plan_.maxBatchWithoutDecay = batch;
  }

  /// Where the least batch fails by the leak, a larger card or a smaller size would only outlast the search.
  DeviceAdvice adviseOnDevice() {
    if (!plan_.runtime->usesGpu() || plan_.batchIsRejected || !request_.doubt.empty()) return {};
    plan_.deviceBatch = request_.batchIsOpen && !request_.batch ? batches_.values().hull().lo : plan_.batch;
    const bool leastBatchFails = plan_.verdict == Verdict::DoesNotFit && plan_.maxBatch.value_or(0) == 0;
    const bool mayLeak = leastBatchFails && plan_.reserved.mayGrowOn && !plan_.runtime->decaysInSomeVersions();
    if (mayLeak && plan_.failure && plan_.failure->isLeak(*plan_.runtime)) return {.metLeak = true};
    return findSmallestDevice(judge_, batches_.upTo(plan_.deviceBatch), mayLeak);
  }

  void adviseOnSize(bool metLeak) {
    if (plan_.verdict != Verdict::DoesNotFit || plan_.batchIsRejected || plan_.maxBatch > 0) return;
    if (!request_.budget.bytes || plan_.weightBytes() >= capacity_) return;
    const Domain least = batches_.upTo(0);
    if (!metLeak) plan_.sizeLimit = findSizeLimit(judge_, least, plan_.growth, capacity_);
    if (!plan_.sizeLimit && tunedJudge_ && !plan_.tuned->fits && plan_.tuned->maxBatch.value_or(0) == 0) {
      plan_.sizeLimit =
          findSizeLimit(*tunedJudge_, least, plan_.growth, request_.budget.capacityFor(tunedJudge_->runtime()));
    }
  }

  const PlanRequest& request_;
  Plan& plan_;
  Batches batches_;
  RangeJudge judge_;
  int64_t capacity_;
  bool searches_ = false;  ///< For the largest batch.
  RangeJudge::Limit limit_;
  std::optional<RangeJudge> tunedJudge_;
  RangeJudge::Limit tunedLimit_;
};

}  // namespace

std::string_view nameOf(Verdict verdict) {
  constexpr std::string_view kNames[] = {"fits", "does_not_fit", "undecided"};
  return kNames[static_cast<size_t>(verdict)];
}

Step Plan::peakStep() const {
  const AllocationProgram& program = runtime->program();
  return program.events.empty() ? Step{"(weights)", ""} : program.steps[program.events[worst.peakEvent].step];
}

std::string_view Plan::peakPhase() const {
  const AllocationProgram& program = runtime->program();
  return program.events.empty() ? "" : runtime->phaseOf(program.events[worst.peakEvent].step);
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

Plan makePlan(const Graph& graph, const Domain& asked, const PlanRequest& request) {
  Plan plan{.validity = findValidity(asked, graph.requirements),
            .budgetBytes = request.budget.bytes,
            .device = request.budget.device};
  const auto batch = asked.find(AxisRole::Batch);
  const bool batchVaries = batch && asked.dimensions[*batch].values.count() > 1;
  if (plan.validity.acceptsNothing) {
    plan.batch = request.batch.value_or(1);
    if (batchVaries && request.budget.bytes) plan.maxBatch = 0;
    return plan;
  }
  plan.runtime = loadRuntime(graph, request.runtime);
  PlanMaker(request, plan).make(batchVaries);
  if (plan.verdict == Verdict::Fits && request.budget.bytes && plan.overhead.bytes > *request.budget.bytes) {
    plan.verdict = Verdict::DoesNotFit;
  }
  if (plan.verdict == Verdict::Fits && !request.doubt.empty()) {
    plan.verdict = Verdict::Undecided;
    plan.doubt = request.doubt;
  }
  return plan;
}

}  // namespace memplan
