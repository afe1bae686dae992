#include "cli/emit/deployment.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

Point plannedCorner(const Domain& shapes, Point corner) {
  if (shapes.contains(corner)) return corner;
  throw BadInput(
      fmt::format("it has a range for each dimension, so it would allow {}, which the plan does not; plan "
                  "ranges that need no constraint, or use memplan buckets",
                  shapes.format(corner)));
}

Deployment startDeployment(const SizedModel& sized, const std::string& sizesPath, const Job& job) {
  return {.sized = sized,
          .modelPath = job.modelPath,
          .sizesPath = sizesPath,
          .options = job.runtime,
          .budget = job.budget,
          .effort = job.effort,
          .isBatchGiven = job.inputs.batch.has_value()};
}

void takeMemory(Deployment& deployment, const Budget& budget, const Fit& fit) {
  const Runtime& runtime = *deployment.runtime;
  const int64_t allowance = std::min(runtime.facts().overhead.workspaceBytes, overheadOf(runtime, budget).bytes);
  const int64_t unused = budget.bytes ? capacityOf(runtime, budget) - fit.reservedBytes : 0;
  deployment.regionBytes = fit.regionBytes;
  deployment.workspaceBytes = (allowance + unused) / deployment.options.concurrency;
}

}  // namespace

Point Profile::largest() const { return plannedCorner(shapes, upperCorner(shapes.box())); }

const BucketAxes& Deployment::axes() const {
  if (!sized.axes) throw BadInput("it needs image sides or a length; name the length's dimension with --length-dim");
  return *sized.axes;
}

Point Deployment::spanStart(const Profile& profile) const {
  const Box box = profile.shapes.box();
  Point start = plannedCorner(profile.shapes, lowerCorner(box));
  plannedCorner(profile.shapes, upperCorner(box));
  // Of the shapes that were asked for, the plan leaves out only those that the model rejects, which cannot run.
  const Domain& asked = sized.model.domain;
  for (size_t i = 0; i < box.size(); ++i) {
    if (asked.dimensions[i].values.within(box[i]) == IntSet(box[i])) continue;
    throw BadInput(
        fmt::format("it would allow every {} from {} to {}, and the plan has gaps there; plan that whole range",
                    printable(asked.dimensions[i].name), box[i].lo, box[i].hi));
  }
  if (llvm::any_of(Evaluator(asked.constraints).over(box), [](Interval holds) { return holds.lo < 1; }))
    throw BadInput(
        "it would allow shapes that --where or --res may leave out; plan plain ranges, or use memplan buckets");
  return start;
}

bool Deployment::computesIn(DataType type) const {
  return llvm::any_of(sized.model.graph.tensors, [&](const Tensor& tensor) {
    return type == (tensor.type == DataType::Float32 ? options.precision.value_or(tensor.type) : tensor.type);
  });
}

Extent Deployment::sidesOf(const Profile& profile) const {
  const Box box = profile.shapes.box();
  return {box[axes().height].hi, axes().width ? box[*axes().width].hi : 1};
}

const Profile& Deployment::enclosing(std::vector<std::string>& notes) const {
  if (profiles.size() == 1) return profiles.front();
  for (const Profile& profile : profiles) {
    if (!llvm::all_of(profiles, [&](const Profile& other) { return sidesOf(profile).holds(sidesOf(other)); })) continue;
    notes.push_back(
        fmt::format("This format has one shape and one batch size, so it has only the largest of the {} buckets.",
                    profiles.size()));
    return profile;
  }
  throw BadInput("it has one shape and one batch size, and no bucket holds all the others; use --buckets 1");
}

Deployment deploymentOf(const SizedModel& sized, const std::string& sizesPath, const Plan& plan) {
  Deployment deployment = startDeployment(sized, sizesPath, plan.job);
  if (plan.verdict != Verdict::Fits) return deployment;
  deployment.runtime = plan.runtime;
  deployment.profiles = {{plan.domain, plan.batch, sized.sizes ? sized.sizes->total() : 0}};
  takeMemory(deployment, plan.job.budget, plan.fit);
  return deployment;
}

Deployment deploymentOf(const SizedModel& sized, const std::string& sizesPath, const BucketPlan& plan) {
  Deployment deployment = startDeployment(sized, sizesPath, plan.job);
  const BucketBatches& together = plan.configured.together;
  if (plan.layout.buckets.empty() || !together.fits()) return deployment;
  deployment.runtime = plan.configured.runtime;
  deployment.isBuckets = true;
  const BucketSpace space(plan.validity.accepted, plan.axes);
  for (size_t b = 0; b < plan.layout.buckets.size(); ++b)
    deployment.profiles.push_back(
        {space.part(plan.layout.buckets[b], together.batches[b]), together.batches[b], plan.counts[b]});
  takeMemory(deployment, plan.job.budget, together.answer.fit);
  return deployment;
}

std::vector<int64_t> shapeAt(const Tensor& tensor, const Point& point) {
  return Evaluator(tensor.boundedShape()).at(point);
}

}  // namespace memplan
