#include "cli/plan_flags.h"

#include <fmt/core.h>

#include "core/text.h"

namespace memplan {

ModelView viewOf(const Model& model) {
  ModelView view{&model.graph, &model.domain, model.batchIsOpen};
  if (!model.bakedNode.empty()) {
    view.doubt = fmt::format(
        "node {} holds the old size, so a new export would need other figures than these; "
        "export the model again, and plan that file",
        quote(model.bakedNode));
  }
  return view;
}

void PlanFlags::declare(std::vector<Flag>& flags) {
  model.declare(flags);
  sizes.declare(flags);
  budget.declare(flags);
  runtime.declare(flags);
}

void PlanFlags::declareEffort(std::vector<Flag>& flags) {
  flags.push_back({"--effort", "N", "Walk the allocator's states more finely; nobody should need it", &effort});
}

Job PlanFlags::job() const {
  constexpr int64_t kMostEffort = 1000;
  Job job{model.path, model.parse(), budget.parse(), runtime.parse(),
          effort.empty() ? 1 : static_cast<int>(parseCount(effort, "--effort", kMostEffort))};
  job.runtime.allowsUnknownScratch = !job.budget.bytes;
  return job;
}

SizedModel PlanFlags::load(const Job& job, const SourceModel& source, SizesFlags::Sides sides) const {
  InputRequest searching = job.inputs;
  searching.searchBatch = true;
  return sizes.load(std::move(searching), source, sides);
}

PlannedModel PlanFlags::plan(const Job& job, const SourceModel& source, PlanExtras extras) const {
  PlannedModel planned{load(job, source)};
  planned.plan = makePlan(viewOf(planned.model), job, extras);
  warnOfRejectedSamples(planned, planned.plan.validity);
  return planned;
}

}  // namespace memplan
