#pragma once

#include "cost_models/ort/fit/trial_runs.h"
#include "cost_models/shapes/ladders.h"

namespace memplan {

/// What can happen to an arena next: one run, of one shape, with some workspace, beside some pattern's block.
class WalkMoves {
  const OrtRuntime& runtime_;
  const std::vector<ShapeRange>& ranges_;
  Ladders grid_;

 public:
  struct Run {
    size_t rung = 0;
    TrialRuns::Sizes sizes;
    int64_t liveBytes = 0;
    bool takesWorkspace = true;
  };
  struct Move {
    size_t run = 0;
    TrialRuns::Block block;
  };

  WalkMoves(const OrtRuntime& runtime, const std::vector<ShapeRange>& ranges, int effort);

  /// The block of the pattern that this run records.
  int64_t blockOf(size_t run) const;
  /// The largest that a shape between this run and the next on the grid may record, with the same size of region.
  int64_t blockOfRunsLike(size_t run, int64_t unit) const;
  /// The blocks of other shapes that are worth trying in this arena, the largest first. The last is 0, for none.
  std::vector<int64_t> foreignBlocks(const Arena& arena, int64_t unit) const;
  /// Real shapes that come near to making these moves.
  std::vector<Point> shapesFor(const std::vector<Move>& way) const;

  TrialRuns trials;
  std::optional<PatternKeys::Sharing> sharing;  ///< Empty where memory patterns are off.
  std::vector<Run> runs;
  std::vector<std::vector<size_t>> ladders;  ///< Places in `runs`, the heaviest first.
  size_t lightestRun = 0;
  int64_t mostLive = 0;
  int64_t directBytes = 0;
  bool isOneShape = false;

 private:
  int64_t blockOfRung(size_t rung) const;
  std::optional<Point> recorderOf(int64_t blockBytes, const Point& runner) const;

  mutable std::vector<std::optional<int64_t>> blocks_;  ///< By rung.
  int64_t mostBlock_ = 0;
};

}  // namespace memplan
