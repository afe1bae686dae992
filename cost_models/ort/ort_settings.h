#pragma once

#include "cost_models/kernels/workspace.h"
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
  bool prefersChannelsLast = false;
  WorkspaceTarget cudnn{.heuristic = CudnnHeuristic::B};
  Settings providerOptions;  ///< Of the CUDA provider, beside those of its arena; as they were given.

  /// Those that differ from the defaults, under the runtime's own names.
  Settings changed() const;
  /// With the recommended settings on top.
  OrtSettings tuned() const;
};

/// Reads `kind`, `settings`, `limitBytes` and `tuned`. Throws BadInput for an unknown key or value.
OrtSettings parseOrtSettings(const RuntimeOptions& options);

/// Throws BadInput, which names the key.
bool parseOrtFlag(std::string_view key, std::string_view text);

/// Where the runtime's API takes a setting.
enum class OrtPlace : uint8_t { Provider, SessionOption, SessionConfig, RunConfig, Arena };
OrtPlace ortPlaceOf(const std::string& key, bool cuda);

constexpr int kOldestOrtMinor = 22;
constexpr int kNewestOrtMinor = 32;

/// In these, the memory of a pattern's block serves only later blocks.
constexpr int kFirstLeakingOrtMinor = 23;
constexpr int kLastLeakingOrtMinor = 28;

/// 26 for 1.26. A version beyond those that are modelled counts as the nearest. Throws BadInput where one that the user
/// named is older.
int modelledOrtMinor(const std::optional<RuntimeVersion>& version);

}  // namespace memplan
