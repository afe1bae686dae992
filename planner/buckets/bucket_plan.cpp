#include "planner/buckets/bucket_plan.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/parallel.h"
#include "planner/buckets/work_estimate.h"
#include "planner/solver/coverage.h"

namespace memplan {
namespace {

constexpr size_t kCurveBuckets = 16;

class BucketPlanner {
 public:
  BucketPlanner(const ModelView& model, BucketRequest request, BucketPlan& plan)
      : request_(std::move(request)),
        plan_(plan),
        batchIsOpen_(model.batchIsOpen),
        asked_(*model.asked, request_.axes),
        space_(plan.validity.accepted, request_.axes),
        capacity_(capacityOf(*plan.configured.runtime, request_.job.budget)),
        search_(plan.configured.runtime, space_, capacity_, request_.job.effort),
        isRange_(request_.sizes.empty()),
        sizes_(isRange_ ? sizesOfRange(asked_, space_) : std::move(request_.sizes)) {
    if (request_.objective == BucketObjective::Compute) work_.emplace(estimateWork(*model.graph));
  }

  void make() {
    LayoutProblem problem = sidesFor(space_, sizes_);
    problem.cost = [this](Extent bucket) { return costOf(bucket); };
    problem.allows = [this](Extent bucket) { return space_.accepts(bucket); };
    const Reach accepted(problem);
    const FitFrontier frontier(problem.heights, problem.widths, [this](Extent e) { return search_.fitsAlone(e); });
    problem.allows = [&](Extent bucket) { return frontier.fits(bucket) && space_.accepts(bucket); };
    placeSizes(accepted, Reach(problem), problem);
    if (problem.demands.empty() || !chooseLayout(problem)) return;
    countSamples();
    proveCoverage();
    chooseBatches(problem.allows(plan_.single));

    const int64_t wanted = request_.job.inputs.batch.value_or(1);
    const bool reached =
        llvm::all_of(plan_.configured.together.batches, [&](int64_t batch) { return batch >= wanted; });
    if (reached && plan_.unplaced.empty()) plan_.verdict = Verdict::Fits;
  }

 private:
  double costOf(Extent bucket) const {
    if (!work_) return static_cast<double>(bucket.height) * static_cast<double>(bucket.width);
    return static_cast<double>(std::max<int64_t>(work_->at(space_.corner(bucket, space_.batches().hull().lo))[0], 1));
  }

  /// Leaves in `sizes_` those that some bucket can hold.
  void placeSizes(const Reach& accepted, const Reach& fitting, LayoutProblem& problem) {
    problem.demands.reserve(sizes_.size());
    for (const SizeGroup& group : sizes_) {
      plan_.samples = checkedAdd(plan_.samples, group.count);
      if (fitting.holds(group.size)) {
        problem.demands.push_back({*space_.padded(group.size), static_cast<double>(group.count)});
      } else {
        const auto cause = accepted.holds(group.size) ? Unplaced::Cause::Memory : Unplaced::Cause::Shape;
        plan_.unplaced.push_back({group.size, group.count, cause});
      }
    }
    llvm::sort(plan_.unplaced, [](const Unplaced& a, const Unplaced& b) { return a.size < b.size; });
    std::erase_if(sizes_, [&](const SizeGroup& group) { return !fitting.holds(group.size); });
    mergeDemands(problem.demands);
  }

  bool chooseLayout(const LayoutProblem& problem) {
    const size_t fewest = fewestBuckets(problem).size();
    if (fewest > request_.count.value_or(kMostBuckets)) {
      plan_.bucketsNeeded = fewest;
      return false;
    }
    size_t count = request_.count.value_or(0);
    if (!request_.count) {
      const std::vector<Layout> curve = layoutCurve(problem, std::min(fewest - 1 + kCurveBuckets, kMostBuckets));
      for (const Layout& layout : curve)
        plan_.curve.push_back({fewest + plan_.curve.size(), paddedElements(layout.buckets), layout.cost});
      count = fewest + kneeOf(curve, kCurveBuckets);
    }
    plan_.layout = bestLayout(problem, count);
    if (!request_.count) plan_.curve[count - fewest] = {count, paddedElements(plan_.layout.buckets), plan_.layout.cost};
    const auto isThinned = [&](const SizeGroup& group) {
      return space_.padded(group.least) != space_.padded(group.size);
    };
    if (isRange_ && llvm::any_of(sizes_, isThinned)) plan_.layout.lowerBound = boundForLeastSizes(problem, count);
    return true;
  }

  /// Buckets between the groups' sizes were never tried, but none could do better than for each group's least size.
  double boundForLeastSizes(const LayoutProblem& problem, size_t count) const {
    std::vector<SizeGroup> least = sizes_;
    for (SizeGroup& group : least) group.size = group.least;
    LayoutProblem relaxed = sidesFor(space_, least);
    relaxed.cost = problem.cost;
    for (const SizeGroup& group : least)
      relaxed.demands.push_back({*space_.padded(group.size), static_cast<double>(group.count)});
    return std::min(bestLayout(relaxed, count).lowerBound, plan_.layout.cost);
  }

  int64_t paddedElements(const std::vector<Extent>& buckets) const {
    int64_t total = 0;
    for (const SizeGroup& group : sizes_) {
      const Extent bucket = buckets.at(bucketFor(buckets, group.size));
      total = checkedAdd(total, checkedMul(group.count, checkedMul(bucket.height, bucket.width)));
    }
    return total;
  }

  void countSamples() {
    const std::vector<Extent>& buckets = plan_.layout.buckets;
    plan_.paddedElements = paddedElements(buckets);
    plan_.counts.resize(buckets.size());
    long double elements = 0;
    for (const SizeGroup& group : sizes_) {
      plan_.counts[bucketFor(buckets, group.size)] += group.count;
      elements += group.elements;
    }
    plan_.realElements = std::llround(elements);
    for (const Extent bucket : buckets)
      plan_.single = {std::max(plan_.single.height, bucket.height), std::max(plan_.single.width, bucket.width)};
  }

  void proveCoverage() {
    std::vector<Extent> sizes;
    for (const SizeGroup& group : sizes_) sizes.push_back(group.size);
    Solver solver;
    const SolverAnswer answer = isRange_ && plan_.unplaced.empty() && asked_.domain().constraints.empty()
                                    ? findUncovered(solver, asked_.heights(), asked_.widths(), plan_.layout.buckets)
                                    : findUncovered(solver, std::move(sizes), plan_.layout.buckets);
    if (answer.kind == SolverAnswer::Kind::Possible) throw std::logic_error("a size has no bucket");
    plan_.coverageProved = answer.kind == SolverAnswer::Kind::Impossible;
  }

  void chooseBatches(bool singleIsAllowed) {
    const bool unbounded = batchIsOpen_ && !request_.job.budget.bytes && !request_.mostBatch;
    const int64_t most = request_.job.inputs.batch.value_or(unbounded ? 1 : request_.mostBatch.value_or(kInfinity));
    const std::vector<Extent>& buckets = plan_.layout.buckets;
    const auto choose = [&](BatchSearch& search, BucketSettings& settings) {
      settings.together = search.largest(buckets, most);
      if (!singleIsAllowed) return;
      settings.singleBatch =
          (buckets.size() == 1 ? settings.together : search.largest({plan_.single}, most)).batches[0];
    };

    const Runtime& runtime = *plan_.configured.runtime;
    if (!runtime.canTune()) return choose(search_, plan_.configured);
    RuntimeOptions options = request_.job.runtime;
    options.tuned = true;
    const std::shared_ptr<const Runtime> tuned = runtime.reconfigured(options);
    plan_.tuned = {.runtime = tuned};
    BatchSearch tunedSearch(tuned, space_, capacityOf(*tuned, request_.job.budget), request_.job.effort);
    forEachInParallel(
        2, [&](size_t task) { task == 0 ? choose(search_, plan_.configured) : choose(tunedSearch, *plan_.tuned); });
  }

  BucketRequest request_;
  BucketPlan& plan_;
  bool batchIsOpen_;
  BucketSpace asked_;
  BucketSpace space_;
  int64_t capacity_;
  BatchSearch search_;
  bool isRange_;
  std::vector<SizeGroup> sizes_;
  std::optional<Evaluator> work_;
};

}  // namespace

int64_t BucketPlan::placed() const { return std::accumulate(counts.begin(), counts.end(), int64_t{0}); }

double BucketPlan::singleElements() const {
  return static_cast<double>(placed()) * static_cast<double>(single.height) * static_cast<double>(single.width);
}

int64_t BucketPlan::runsAt(const std::vector<int64_t>& batches) const {
  int64_t runs = 0;
  for (size_t b = 0; b < batches.size(); ++b) runs += batches[b] > 0 ? (counts[b] - 1) / batches[b] + 1 : 0;
  return runs;
}

BucketPlan planBuckets(const ModelView& model, BucketRequest request) {
  BucketPlan plan{.validity = findValidity(*model.asked, model.graph->requirements),
                  .axes = request.axes,
                  .objective = request.objective,
                  .job = request.job};
  if (plan.validity.acceptsNothing) return plan;
  plan.configured.runtime = loadRuntime(*model.graph, request.job.runtime, request.job.budget.capability);
  plan.overhead = overheadOf(*plan.configured.runtime, request.job.budget);
  BucketPlanner(model, std::move(request), plan).make();
  return plan;
}

}  // namespace memplan
