#pragma once

#include "cli/command.h"
#include "cli/json_writer.h"
#include "onnx_import/import.h"
#include "planner/plan.h"

namespace memplan {

/// Of the tensors that are alive at the peak, the JSON has this many.
constexpr size_t kListedPeakTensors = 32;

/// One screen, which leads with the answer. In plan_text.cpp.
std::string describePlan(const Model& model, const Plan& plan, bool colour);
/// The plan's fields, into an open object. In plan_json.cpp.
void writePlan(JsonWriter& json, const std::string& path, const Model& model, const Plan& plan);
/// "bytes", "basis" and the evidence, into an open object.
void writeReserved(JsonWriter& json, const Fit& fit, const Runtime& runtime);

/// What is live at the peak beside weights and activations, by its key in the JSON.
constexpr std::pair<std::string_view, Buffer::Kind> kLiveParts[] = {{"gradients", Buffer::Kind::Gradient},
                                                                    {"optimizer_state", Buffer::Kind::OptimizerState},
                                                                    {"cache", Buffer::Kind::Cache}};
/// The cache at its most, for each token of each sequence at the worst shape. Empty where there is none.
std::optional<int64_t> cacheBytesPerToken(const Model& model, const Plan& plan);

/// What the user should know about how far to trust the plan, a sentence each.
std::vector<std::string> planNotes(const Model& model, const Plan& plan);

inline ExitCode exitCodeOf(Verdict verdict) {
  return verdict == Verdict::Fits         ? ExitCode::Ok
         : verdict == Verdict::DoesNotFit ? ExitCode::DoesNotFit
                                          : ExitCode::Undecided;
}

}  // namespace memplan
