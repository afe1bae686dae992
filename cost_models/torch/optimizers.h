#pragma once

#include <string>
#include <vector>

namespace memplan {

/// In multiples of a parameter's size, for the default on CUDA: `foreach`, over one parameter group.
struct OptimizerCost {
  std::string_view name;
  int state = 0;
  int temporaries = 0;  ///< During the step, for all parameters at once.
  bool canFuse = false;
  /// In multiples of a sparse gradient; 0 where it refuses them.
  int sparseTemporaries = 0;
};

std::vector<std::string> optimizerNames();
/// Throws BadInput.
const OptimizerCost& findOptimizer(std::string_view name);

}  // namespace memplan
