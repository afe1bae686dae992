#pragma once

#include <functional>
#include <memory>

#include "cost_models/ort/ort_settings.h"
#include "cost_models/ort/replay_script.h"

namespace memplan {

/// Runs that overlap cannot use or merge with each other's freed chunks, so together they spread over more of the arena
/// than one run of their summed size. No useful bound on that is known. Long random interleavings of twelve models took
/// up to 2.8 times as much, so the replay asks for this multiple of every size.
constexpr int64_t kInterleavingAllowance = 3;

/// What all processes of one runtime have in common. It must outlive them.
struct SessionModel {
  const ReplayScript* script = nullptr;
  OrtSettings settings;
  /// Null where memory patterns are off.
  std::function<int64_t(const Point&)> patternKey;
  int concurrency = 1;  ///< The sizes of a run are those of this many together.
  /// The weights that are each an allocation of their own from the driver.
  llvm::ArrayRef<int64_t> weightsOutside;
  /// In some versions the pattern block keeps a tag of its own for good, so that its memory serves only later blocks.
  bool blockKeepsTag = false;

  Arena::Tag streamTag() const { return settings.cuda ? kStreamTag : Arena::kUntagged; }
  Arena::Tag blockTag() const { return blockKeepsTag ? kBlockTag : streamTag(); }

  static constexpr Arena::Tag kBlockTag = 1;
  static constexpr Arena::Tag kStreamTag = 2;
};

/// A process whose weights are in `loaded`, or did not fit. Its kernels take the most workspace that they can, or none.
std::unique_ptr<Process> startOrtProcess(const SessionModel& model, std::optional<Arena> loaded, bool takesWorkspace);
/// Null unless it is such a process, and its weights did fit.
const Arena* arenaOf(const Process& process);

}  // namespace memplan
