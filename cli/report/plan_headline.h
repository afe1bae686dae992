#pragma once

#include "onnx_import/import.h"
#include "planner/plan.h"

/// The first lines of a plan's report: its verdict, what sets it, and what would allow more.
namespace memplan {

std::string planHeadline(const Model& model, const Plan& plan, bool colour);
/// Why a plan does not fit, as a clause after the model's name: "needs 16.20 GiB at batch 24".
std::string describeShortfall(const Plan& plan);
/// A sentence each.
std::vector<std::string> planRemedies(const Plan& plan);

std::string describeRefusal(const Domain& domain, const Refusal& refusal);
/// What the runtime's answer rests on: "212 states of the allocator (48,310 runs)".
std::string describeEvidence(const Fit& fit);
/// With its settings.
std::string describeRuntime(const Runtime& runtime);

}  // namespace memplan
