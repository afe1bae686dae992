#pragma once

#include "cli/json_writer.h"
#include "measure/validate/validation.h"
#include "planner/plan.h"

namespace memplan {

struct ValidationReport {
  const Domain& domain;
  const Machine& machine;
  const ValidationRequest& request;
  const Validation& validation;
  Verdict planned;

  /// It fits only if the plan does, and every run stayed within it. A run that ended in another error decides nothing.
  Verdict verdict() const;
  std::string text(bool colour) const;
  void write(JsonWriter& json) const;

 private:
  std::string headline(bool colour) const;
};

}  // namespace memplan
