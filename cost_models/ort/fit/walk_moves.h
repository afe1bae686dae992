#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <bit>
#include <random>

#include "core/shape_set.h"
#include "cost_models/ort/fit/trial_runs.h"
#include "cost_models/ort/fit/workspace_choice.h"
#include "cost_models/shapes/ladders.h"

namespace memplan {

/// The region that an arena which doubles opens for this request, at the least.
inline int64_t regionFor(int64_t bytes) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes))); }

/// What can happen to an arena next: one run, of one shape, with some workspace, beside some pattern's block.
class WalkMoves {
 public:
  struct Move {
    size_t shape = 0;  ///< The rungs come first, and then the shapes that were drawn.
    WorkspaceChoice workspace;
    /// Its small tensors find holes of their own. One that lands beside a freed tensor lets the two pieces merge.
    bool hasOnlyLarge = false;
    TrialRuns::Block block;
  };

  WalkMoves(const OrtRuntime& runtime, const std::vector<ShapeRange>& ranges, int effort);

  /// Places among the rungs, the heaviest first.
  const std::vector<std::vector<size_t>>& ladders() const { return grid_.paths; }
  size_t rungCount() const { return grid_.rungs.size(); }
  int64_t liveBytesOf(size_t rung) const { return live_[rung]; }
  int64_t mostLive() const { return mostLive_; }
  size_t lightestRung() const { return lightestRung_; }
  int64_t directBytes() const { return directBytes_; }
  /// Large enough to split or open a region that the largest tensor needs.
  bool hasLargeWorkspace() const { return hasLargeWorkspace_; }
  /// Empty where memory patterns are off.
  std::optional<PatternKeys::Sharing> sharing() const { return sharing_; }
  TrialRuns& trials() { return trials_; }
  const TrialRuns& trials() const { return trials_; }

  /// A run at this place of a ladder: on the rung with all its workspace or, if `varies`, anywhere down to the next and
  /// with any.
  llvm::SmallVector<Move, 2> runsAt(const std::vector<size_t>& ladder, size_t place, bool varies, bool isThorough);
  /// Valid until the next call.
  const TrialRuns::Sizes& sizesOf(const Move& move);
  /// The block of the pattern that this run records.
  int64_t blockOf(const Move& move) const;
  /// The largest that a run like this one may record, within a `unit` and the same size of region.
  int64_t blockAbove(const Move& move, int64_t unit) const;
  /// The blocks of other shapes that are worth trying in this arena, and 0 for none.
  std::vector<int64_t> foreignBlocks(const Arena& arena, int64_t unit, bool varies);
  /// Real shapes that come near to making these moves.
  std::vector<Point> shapesFor(const std::vector<Move>& way) const;

 private:
  struct Shape {
    Point point;
    std::vector<int64_t> usedSizes;
    size_t rung = 0;    ///< At or above it.
    double weight = 1;  ///< Its sizes, as a share of the rung's.
    int64_t largestTensor = 0;
    bool workspacesCanRise = false;  ///< Several are near the largest.
  };

  double fraction() { return static_cast<double>(random_() - 1) / std::minstd_rand::max(); }
  int64_t blockOfRung(size_t rung) const;
  Shape shapeOf(Point point, std::vector<int64_t> usedSizes, size_t rung) const;
  std::optional<Shape> shapeNear(size_t rung, Point point, llvm::function_ref<int64_t()> less) const;
  size_t drawBelow(size_t rung, size_t below);
  size_t countNearMisses(const Shape& shape) const;
  /// Strides round sizes differently at each side length, and a tensor that is then a little larger than one before it
  /// cannot take its place. This is the rung's neighbour with most such pairs, or the rung itself.
  size_t awkwardShapeAt(size_t rung);
  std::optional<Point> recorderOf(int64_t blockBytes, const Point& runner) const;

  const OrtRuntime& runtime_;
  const std::vector<ShapeRange>& ranges_;
  std::vector<ShapeSet> sets_;
  Ladders grid_;
  TrialRuns trials_;
  std::optional<PatternKeys::Sharing> sharing_;
  std::vector<uint32_t> usedClasses_;
  size_t firstWorkspace_;  ///< The tensors' classes come before this place in `usedClasses_`.
  Evaluator usedSizes_;
  int64_t mostLive_ = 0;
  size_t lightestRung_ = 0;
  int64_t directBytes_ = 0;
  int64_t mostBlock_ = 0;
  bool hasLargeWorkspace_ = false;

  // By rung.
  std::vector<int64_t> live_;
  mutable std::vector<std::optional<int64_t>> blocks_;
  std::vector<std::vector<size_t>> drawnBelow_;
  std::vector<std::optional<size_t>> awkward_;  ///< By rung.
  std::vector<size_t> tensorsByFirstUse_;       ///< Places in `usedClasses_`.

  std::vector<Shape> shapes_;

  std::minstd_rand random_;
  TrialRuns::Sizes sizes_;
  std::vector<int64_t> workspaces_;
};

}  // namespace memplan
