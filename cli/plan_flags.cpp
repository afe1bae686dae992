#include "cli/plan_flags.h"

#include <fmt/core.h>

#include "core/text.h"

namespace memplan {

void completeRequest(PlanRequest& request, const Model& model) {
  request.batchIsOpen = model.batchIsOpen;
  if (!model.bakedNode.empty()) {
    request.doubt = fmt::format(
        "node {} holds the old size, so a new export would need other figures than these; "
        "export the model again, and plan that file",
        quote(model.bakedNode));
  }
}

void PlanFlags::declare(std::vector<Flag>& flags) {
  model.declare(flags);
  sizes.declare(flags);
  budget.declare(flags);
  runtime.declare(flags);
}

void PlanFlags::declareEffort(std::vector<Flag>& flags) {
  flags.push_back({"--effort", "N", "Search N times as long for an order of shapes that fails", &effort});
}

PlanRequest PlanFlags::request() const {
  constexpr int64_t kMostEffort = 1000;
  PlanRequest request{runtime.parse(), budget.parse(), model.parsedBatch()};
  if (!effort.empty()) request.effort.percent *= parseCount(effort, "--effort", kMostEffort);
  return request;
}

SizedModel PlanFlags::load(const SourceModel& source, SizesFlags::Sides sides) const {
  ModelFlags searching = model;
  searching.inputs.searchBatch = true;
  return sizes.load(searching, source, sides);
}

PlannedModel PlanFlags::plan(const SourceModel& source, PlanRequest request) const {
  PlannedModel planned{load(source)};
  completeRequest(request, planned.model);
  planned.plan = makePlan(planned.model.graph, planned.model.domain, request);
  if (request.wantsAdvice)
    planned.advice = adviseOnTorch(planned.model.graph, planned.model.domain, request, planned.plan);
  warnOfRejectedSamples(planned, planned.plan.validity);
  return planned;
}

}  // namespace memplan
