#pragma once

#include "cli/json_writer.h"
#include "onnx_import/import.h"
#include "planner/plan.h"
#include "planner/simulate.h"

namespace memplan {

struct SimulationReport {
  const Model& model;
  const Runtime& runtime;
  const Budget& budget;
  Simulation simulation;
  /// The model rejects the shape that follows the last run.
  const Requirement* rejection = nullptr;
  Point rejectedShape;
  /// Also list each request and release of the first run.
  bool listsEvents = false;
  /// The text leaves out the runs that neither add memory nor are the first to fail.
  bool listsOnlyJumps = false;

  bool fits() const;
  std::string text(bool colour) const;
  void write(JsonWriter& json) const;
};

}  // namespace memplan
