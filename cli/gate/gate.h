#pragma once

#include "cli/gate/project_file.h"

namespace memplan {

/// One thing that the gate tested.
struct GateCase {
  std::string name;
  uint32_t line = 1;
  Verdict verdict = Verdict::Fits;
  std::string message;
  std::string file;  ///< That `line` is in; empty for the project's file.
};

/// Memory on the device that is in no model's plan.
struct SetAside {
  std::string name;
  int64_t bytes = 0;
};

struct GateResult {
  std::string path;
  ProjectFile file;
  std::vector<SizedModel> models;
  SharedDevice device;  ///< Its budget is without the headroom and what is set aside.
  int64_t headroomBytes = 0;
  std::optional<int64_t> budgetBytes;
  std::vector<SetAside> setAside;
  bool isPlanned = false;  ///< False where some model is undecided; there are then no plans, cost or savings.
  std::vector<TenantPlan> plans;
  DeviceCost cost;
  std::vector<Saving> savings;
  std::vector<GateCase> cases;
  std::vector<std::string> notes;

  int64_t setAsideBytes() const;
  int64_t totalBytes() const { return saturatingAdd(cost.totalBytes, setAsideBytes()); }
  const std::string& fileOf(const GateCase& test) const { return test.file.empty() ? path : test.file; }
  /// A failure outweighs a doubt.
  Verdict verdict() const;
};

/// `path` is a memplan.toml or a Triton repository, and `overrides` are from the command line. Throws BadInput.
GateResult runGate(const std::string& path, const ProjectFile& overrides);

/// What applies a result that fits to ONNX Runtime. In emit/check_config.cpp.
std::string formatOrtConfig(const GateResult& result);

// In ci_output.cpp.
std::string formatJUnit(const GateResult& result);
/// Under GitHub Actions: an annotation for each failure, and `report` in the step's summary.
void reportToGitHub(const GateResult& result, const std::string& report);

}  // namespace memplan
