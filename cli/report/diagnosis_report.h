#pragma once

#include "cli/json_writer.h"
#include "measure/diagnose/diagnosis.h"
#include "onnx_import/import.h"
#include "planner/request_match.h"

namespace memplan {

struct DiagnosisReport {
  Diagnosis diagnosis;
  std::optional<Model> model;
  RequestMatches matched;
  std::string planCommand;  ///< Empty with no model.

  std::string text(bool colour) const;
  /// Into an open object. In diagnosis_json.cpp.
  void write(JsonWriter& json) const;
};

}  // namespace memplan
