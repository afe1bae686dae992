#pragma once

#include <optional>

#include "measure/validate/trial.h"

namespace memplan {

/// The work space that libraries such as cuDNN take beyond the program. The arena hides it, so the first run of
/// `setup` is made with an allocator that sees each request. `planned` is that run in the program.
/// Empty where the run failed.
std::optional<int64_t> measureWorkspace(OrtTrialSetup setup, const SizedRun& planned);

}  // namespace memplan
