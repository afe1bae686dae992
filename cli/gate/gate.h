#pragma once

#include "cli/gate/project_file.h"

namespace memplan {

/// One thing that the gate tested.
struct GateCase {
  std::string name;
  uint32_t line = 1;  ///< In the project's file.
  Verdict verdict = Verdict::Fits;
  std::string message;
};

struct GateResult {
  std::string path;
  ProjectFile file;
  std::vector<SizedModel> models;
  SharedDevice device;  ///< Its budget is without the headroom.
  int64_t headroomBytes = 0;
  std::vector<TenantPlan> plans;  ///< Empty where some model is undecided.
  DeviceCost cost;
  std::vector<Saving> savings;
  std::vector<GateCase> cases;

  std::optional<int64_t> budgetBytes() const;
  /// A failure outweighs a doubt.
  Verdict verdict() const;
};

/// `overrides` and `device` are from the command line. Throws BadInput.
GateResult runGate(const std::string& path, const BudgetFlags& device, const GateFlags& overrides);

/// What applies a result that fits to ONNX Runtime. In emit/check_config.cpp.
std::string formatOrtConfig(const GateResult& result);

// In ci_output.cpp.
std::string formatJUnit(const GateResult& result);
/// Under GitHub Actions: an annotation for each failure, and `report` in the step's summary.
void reportToGitHub(const GateResult& result, const std::string& report);

}  // namespace memplan
