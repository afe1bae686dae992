#pragma once

#include <deque>
#include <queue>
#include <unordered_map>

#include "cost_models/ort/fit/walk_moves.h"

namespace memplan {

/// The states of an arena that a walk has reached. Those that are nearly equal form a class, for which one
/// stands: at first that with least to spare, since a hole that is 1% smaller can hold one tensor less.
class WalkStates {
 public:
  static constexpr size_t kNoState = SIZE_MAX;

  /// How a state came about.
  struct Arrival {
    size_t parent = kNoState;
    WalkMoves::Move move;
    size_t weightOrder = 0;
    bool hasSpareRegion = false;  ///< On its way, a run in doubt was taken to open one more. That happens once.
  };
  struct State {
    Arena arena;
    Arrival arrival;
    /// Where all shapes share one key: the block of the first run. Empty before that run.
    std::optional<int64_t> blockBytes;
  };

  /// Sizes count in whole `unit`s, and a free chunk only up to `ampleBytes`.
  WalkStates(int64_t unit, int64_t ampleBytes) : unit_(unit), ampleBytes_(ampleBytes) {}

  /// The same for all states of a class.
  size_t keyOf(const Arena& arena, std::optional<int64_t> blockBytes) const;
  void reach(const Arena& arena, const Arrival& arrival, std::optional<int64_t> blockBytes);
  /// From now on, any state that is reached may come to stand for its class, each with the same chance.
  void varyStandIns() { variesStandIns_ = true; }

  /// References last as long as the walk.
  const State& operator[](size_t state) const { return states_[state]; }
  size_t classCount() const { return classes_.size(); }
  size_t standInOf(size_t stateClass) const { return classes_[stateClass].state; }
  /// Likewise, for a caller that expands it. The next state to be reached in the class takes its place.
  size_t takeStandInOf(size_t stateClass);
  bool hasNewClass() const { return !new_.empty(); }
  /// Those nearest to failing come first, so that a glance meets most failures.
  size_t takeNewClass();
  /// The moves from the loaded weights on.
  std::vector<WalkMoves::Move> wayTo(Arrival arrival) const;

 private:
  struct StateClass {
    size_t state = 0;
    size_t meetings = 1;  ///< Since it was last expanded.
    bool isNew = true;    ///< It has never been expanded.
  };

  /// Its room and its large holes, less the capacity, which all states share.
  int64_t spareBytesOf(const Arena& arena) const;

  int64_t unit_;
  int64_t ampleBytes_;
  std::deque<State> states_;
  std::vector<StateClass> classes_;
  std::unordered_map<size_t, size_t> classOfKey_;
  std::priority_queue<std::pair<int64_t, size_t>> new_;
  bool variesStandIns_ = false;
  std::minstd_rand random_;
};

}  // namespace memplan
