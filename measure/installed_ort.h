#pragma once

#include <optional>

#include "job/runtime_options.h"

namespace memplan {

/// The ONNX Runtime that Python would import here, from the names of the installed packages' folders. It looks in
/// PYTHONPATH, the active virtual or conda environment, that of the first python on the PATH, and beside this program.
std::optional<RuntimeVersion> installedOrtVersion();

}  // namespace memplan
