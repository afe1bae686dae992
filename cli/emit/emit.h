#pragma once

#include "cli/emit/deployment.h"

namespace memplan {

/// --emit: a config for another tool, in place of the report.
struct EmitFlag {
  std::string name;

  void declare(std::vector<Flag>& flags);
  bool isGiven() const { return !name.empty(); }
  /// Checks the format, and adapts the job to its consumer: the tuned settings, or Triton's own. Throws BadInput.
  void prepare(Job& job, bool json) const;
  /// For a plain plan in a format that allows every size between two ends: plans those sizes too.
  void fillGaps(Job& job, SizesFlags& sizes) const;
  /// Its notes go into comments where the format has them, else to standard error. Empty, with a warning, where nothing
  /// fits. Throws BadInput where the format cannot say what the plan needs.
  std::string write(const Deployment& deployment) const;
};

}  // namespace memplan
