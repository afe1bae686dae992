#pragma once

#include <unordered_set>

#include "cost_models/ort/fit/walk_states.h"

namespace memplan {

/// One step of a walk: every kind of run in one state. What the runs leave goes into the states.
class WalkStep {
 public:
  struct Setup {
    int64_t unit = 1;
    int effort = 1;
    bool isGlance = false;
    bool isCautious = true;
  };

  WalkStep(const OrtRuntime& runtime, WalkMoves& moves, WalkStates& states, Setup setup);

  void addRoot(const Arena& arena, size_t weightOrder) { reach(arena, {.weightOrder = weightOrder}, std::nullopt); }
  /// With the shapes, blocks and workspaces of the grid or, if `varies`, with drawn ones from between them.
  void expand(size_t stateClass, bool varies);
  /// False where it fails, which ends the walk.
  bool tryMove(const WalkStates::Arrival& arrival);
  void fail(const WalkStates::Arrival& arrival) { holds_ = false, worst_ = arrival; }

  bool holds() const { return holds_; }
  size_t runs() const { return runs_; }
  int64_t reservedBytes() const { return reservedBytes_; }
  /// The move that failed, or else the one after which the arena held most.
  const WalkStates::Arrival& worst() const { return worst_; }

 private:
  using Arrival = WalkStates::Arrival;

  void reach(const Arena& arena, const Arrival& arrival, std::optional<int64_t> blockBytes);
  void tryFirstRuns(size_t at, bool varies);
  void tryRuns(size_t at, TrialRuns::Block block, bool varies);
  void tryAnyWorkspace(const Arrival& arrival, llvm::function_ref<void(const Arrival&)> held);
  bool isChanged(const Arena& from) const;
  bool isInDoubt(const Arrival& arrival) const;

  const SessionModel& session_;
  WalkMoves& moves_;
  WalkStates& states_;
  Setup setup_;
  Arena scratch_;                           ///< As the last move left it.
  std::vector<std::optional<bool>> grows_;  ///< By rung, beside the block at hand.
  std::unordered_set<size_t> triedBesideBlock_;
  std::minstd_rand random_;

  bool holds_ = true;
  size_t runs_ = 0;
  int64_t reservedBytes_ = 0;
  Arrival worst_;
};

}  // namespace memplan
