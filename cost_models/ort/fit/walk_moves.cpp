#include "cost_models/ort/fit/walk_moves.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace memplan {
namespace {

/// Steps of 9%.
constexpr int kRungsPerOctave = 8;
/// Runs of under 1/32 of the largest open only regions that are too small to tell states apart.
constexpr int kOctaves = 5;
/// Buffers under this share of a run's largest are left out.
constexpr int64_t kNegligibleShare = 200;
/// cuDNN takes none of the envelope, a copy of the input, or a copy of input and output.
constexpr double kWorkspaceShares[] = {1, 0.5, 0};

int64_t regionFor(int64_t bytes) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes))); }

std::vector<bool> sizesThatMatter(const Ladders& grid, int effort) {
  // Far down a ladder, even the largest buffer is negligible.
  constexpr int64_t kLeastTellingRun = 8;
  int64_t largest = 0;
  for (const Rung& rung : grid.rungs) largest = std::max(largest, rung.largestBytes);
  std::vector<bool> matters(grid.rungs.front().sizes.size());
  for (const Rung& rung : grid.rungs) {
    const int64_t least = std::max(rung.largestBytes, largest / kLeastTellingRun) / (kNegligibleShare * effort);
    for (size_t i = 0; i < matters.size(); ++i) matters[i] = matters[i] || rung.sizes[i] > least;
  }
  return matters;
}

}  // namespace

WalkMoves::WalkMoves(const OrtRuntime& runtime, const std::vector<ShapeRange>& ranges, int effort)
    : runtime_(runtime),
      ranges_(ranges),
      grid_(ranges, runtime.sizer(), {kRungsPerOctave * effort, kOctaves}),
      trials(runtime, sizesThatMatter(grid_, effort)),
      isOneShape(grid_.rungs.size() == 1),
      blocks_(grid_.rungs.size()) {
  const size_t firstWorkspace = runtime.sizer().distinctSizes().size();
  for (const double share : kWorkspaceShares) {
    const size_t first = runs.size();
    for (size_t rung = 0; rung < grid_.rungs.size(); ++rung) {
      Run& run = runs.emplace_back(Run{rung, trials.requestsFor(grid_.rungs[rung].sizes), 0, share > 0});
      for (size_t i = firstWorkspace; i < run.sizes.size(); ++i)
        run.sizes[i] = static_cast<int64_t>(static_cast<double>(run.sizes[i]) * share);
      run.liveBytes = trials.liveBytes(run.sizes);
      mostLive = std::max(mostLive, run.liveBytes);
      directBytes = std::max(directBytes, trials.directBytes(run.sizes));
      if (run.liveBytes < runs[lightestRun].liveBytes) lightestRun = runs.size() - 1;
    }
    for (std::vector<size_t> ladder : grid_.paths) {
      for (size_t& place : ladder) place += first;
      ladders.push_back(std::move(ladder));
    }
    if (runtime.program().workspaces.empty()) break;
  }
  if (runtime.patternKeys() == nullptr) return;
  sharing = runtime.patternKeys()->sharingIn(ranges);
  // How well a pattern packs changes with the shape, so the largest block may be a little below the top.
  constexpr size_t kRungsForLargestBlock = 3;
  for (const std::vector<size_t>& path : grid_.paths)
    for (const size_t rung : llvm::makeArrayRef(path).take_front(kRungsForLargestBlock))
      mostBlock_ = std::max(mostBlock_, blockOfRung(rung));
}

int64_t WalkMoves::blockOfRung(size_t rung) const {
  if (!blocks_[rung]) blocks_[rung] = runtime_.session().script->patternBlockBytes(runs[rung].sizes);
  return *blocks_[rung];
}

int64_t WalkMoves::blockOf(size_t run) const { return blockOfRung(runs[run].rung); }

int64_t WalkMoves::blockOfRunsLike(size_t run, int64_t unit) const {
  const int64_t bytes = blockOf(run);
  return bytes < unit ? 0 : std::max(bytes, std::min({regionFor(bytes), roundUp(bytes, unit), mostBlock_}));
}

std::vector<int64_t> WalkMoves::foreignBlocks(const Arena& arena, int64_t unit) const {
  std::vector<int64_t> blocks = {0};
  if (sharing != PatternKeys::Sharing::Any) return blocks;
  const auto add = [&](int64_t bytes) {
    if (bytes >= unit && bytes <= mostBlock_) blocks.push_back(bytes);
  };
  // A block does most harm where it just fills a region, or is just too large for one.
  add(mostBlock_);
  for (int64_t bytes = regionFor(unit); bytes < mostBlock_; bytes *= 2) add(bytes), add(bytes + 1);
  arena.forEachFree([&](int64_t bytes, Arena::Tag) { add(bytes); });
  add(Arena::surelyAvailable(arena.roomBytes()));
  llvm::sort(blocks, std::greater());
  return blocks;
}

/// A shape with the runner's key, whose block is about this large and takes the same size of region.
std::optional<Point> WalkMoves::recorderOf(int64_t blockBytes, const Point& runner) const {
  const PatternKeys& keys = *runtime_.patternKeys();
  std::optional<Point> best;
  int64_t leastMiss = kInfinity;
  for (const Rung& rung : grid_.rungs) {
    const auto shape = keys.nearestWith(keys.at(runner), rung.shape, ranges_);
    if (!shape || *shape == runner) continue;
    const int64_t bytes =
        runtime_.session().script->patternBlockBytes(trials.requestsFor(runtime_.sizer().distinctAt(*shape)));
    const int64_t miss = std::abs(bytes - blockBytes) + std::abs(regionFor(bytes) - regionFor(blockBytes));
    if (miss < leastMiss) leastMiss = miss, best = shape;
    if (leastMiss < blockBytes / kRungsPerOctave) break;
  }
  return best;
}

std::vector<Point> WalkMoves::shapesFor(const std::vector<Move>& way) const {
  std::vector<Point> shapes;
  for (const Move& move : way) {
    const Point& shape = grid_.rungs[runs[move.run].rung].shape;
    if (move.block.isOwn && !llvm::is_contained(shapes, shape)) shapes.push_back(shape);
    if (!move.block.isOwn && move.block.bytes > 0 && sharing == PatternKeys::Sharing::Any)
      if (auto recorder = recorderOf(move.block.bytes, shape)) shapes.push_back(std::move(*recorder));
    shapes.push_back(shape);
  }
  return shapes;
}

}  // namespace memplan
