#pragma once

#include "cli/command.h"
#include "cli/json_writer.h"
#include "onnx_import/import.h"
#include "planner/torch_advice.h"

namespace memplan {

/// One screen, which leads with the answer. In plan_text.cpp.
std::string describePlan(const std::string& path, const Model& model, const Plan& plan, const TorchAdvice& advice,
                         bool colour);
/// The plan's fields, into an open object. In plan_json.cpp.
void writePlan(JsonWriter& json, const std::string& path, const Model& model, const Plan& plan);
void writeAdvice(JsonWriter& json, const TorchAdvice& advice);

/// What the user should know about how far to trust the plan, a sentence each.
std::vector<std::string> planNotes(const Model& model, const Plan& plan);

inline ExitCode exitCodeOf(Verdict verdict) {
  return verdict == Verdict::Fits         ? ExitCode::Ok
         : verdict == Verdict::DoesNotFit ? ExitCode::DoesNotFit
                                          : ExitCode::Undecided;
}

}  // namespace memplan
