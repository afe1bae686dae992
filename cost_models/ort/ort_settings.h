#pragma once

#include "cost_models/ort/arena.h"
#include "cost_models/runtime.h"

namespace memplan {

/// The options of an ONNX Runtime session that bear on memory, with the runtime's defaults.
struct OrtSettings {
  bool cuda = true;  ///< Or the CPU provider.
  ArenaConfig arena;
  bool usesArena = true;  ///< Only the CPU provider can do without.
  bool memoryPatterns = true;
  bool memoryReuse = true;
  int optimizationLevel = 99;
  bool weightsOutsideArena = false;
  bool shrinksAfterRun = false;

  /// Those that differ from the defaults, under the runtime's own names.
  Settings changed() const;
  /// With the recommended settings on top.
  OrtSettings tuned() const;
};

/// Reads `name`, `settings` and `tuned`. Throws BadInput for an unknown key or value.
OrtSettings parseOrtSettings(const RuntimeOptions& options);

constexpr int kOldestOrtMinor = 22;
constexpr int kNewestOrtMinor = 32;

/// 26 for "1.26" or "1.26.1". Throws BadInput for a version that is not modelled.
int parseOrtMinorVersion(std::string_view version);

}  // namespace memplan
