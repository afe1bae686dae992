#include "cost_models/ort/fit/walk_moves.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

#include "core/limits.h"
#include "cost_models/ort/fit/short_script.h"

namespace memplan {
namespace {

/// Steps of 9%.
constexpr int kRungsPerOctave = 8;
/// Runs of under 1/32 of the largest open only regions that are too small to tell states apart.
constexpr int kOctaves = 5;

/// Of the shapes that are drawn below a rung, one in six stays on it.
constexpr double kShareOverRung = 1.2;

/// Strides round sizes alike at sides that are this far apart.
constexpr int64_t kRoundingReach = 8;

std::vector<ShapeSet> setsOf(const std::vector<ShapeRange>& ranges) {
  std::vector<ShapeSet> sets;
  sets.reserve(ranges.size());
  for (const ShapeRange& range : ranges) sets.emplace_back(range.domain);
  return sets;
}

int64_t partWay(int64_t from, int64_t to, double share) {
  return from + static_cast<int64_t>(static_cast<double>(to - from) * share);
}

}  // namespace

WalkMoves::WalkMoves(const OrtRuntime& runtime, const std::vector<ShapeRange>& ranges, int effort)
    : runtime_(runtime),
      ranges_(ranges),
      sets_(setsOf(ranges)),
      grid_(ranges, runtime.sizer(), {kRungsPerOctave, kOctaves}),
      trials_(runtime, shortenScript(*runtime.session().script, runtime.program(), grid_, effort)),
      usedClasses_(trials_.usedClasses()),
      firstWorkspace_(llvm::lower_bound(usedClasses_, runtime.sizer().distinctSizes().size()) - usedClasses_.begin()),
      usedSizes_(runtime.sizer().formulasOf(usedClasses_)),
      blocks_(grid_.rungs.size()),
      drawnBelow_(grid_.rungs.size()),
      awkward_(grid_.rungs.size()),
      sizes_(grid_.rungs.front().sizes.size()) {
  for (const uint32_t sizeClass : trials_.tensorClassesByFirstUse())
    tensorsByFirstUse_.push_back(llvm::lower_bound(usedClasses_, sizeClass) - usedClasses_.begin());
  for (Rung& rung : grid_.rungs) {
    rung.sizes = trials_.requestsFor(std::move(rung.sizes));
    std::vector<int64_t> used;
    for (const uint32_t i : usedClasses_) used.push_back(rung.sizes[i]);
    shapes_.push_back(shapeOf(rung.shape, std::move(used), live_.size()));
    live_.push_back(trials_.liveBytes(rung.sizes));
    directBytes_ = std::max(directBytes_, trials_.directBytes(rung.sizes));
  }
  mostLive_ = std::ranges::max(live_);
  lightestRung_ = std::ranges::min_element(live_) - live_.begin();
  for (const std::vector<size_t>& path : grid_.paths) {
    const auto workspaces =
        llvm::makeArrayRef(grid_.rungs[path.front()].sizes).drop_front(runtime.sizer().distinctSizes().size());
    const int64_t large = shapes_[path.front()].largestTensor / 2;
    hasLargeWorkspace_ = hasLargeWorkspace_ || llvm::any_of(workspaces, [&](int64_t bytes) { return bytes > large; });
  }
  if (runtime.patternKeys() == nullptr) return;
  sharing_ = runtime.patternKeys()->sharingIn(ranges);
  // How well a pattern packs changes with the shape, so the largest block may be a little below the top.
  constexpr size_t kRungsForLargestBlock = 3;
  for (const std::vector<size_t>& path : grid_.paths)
    for (const size_t rung : llvm::makeArrayRef(path).take_front(kRungsForLargestBlock))
      mostBlock_ = std::max(mostBlock_, blockOfRung(rung));
}

llvm::SmallVector<WalkMoves::Move, 2> WalkMoves::runsAt(const std::vector<size_t>& ladder, size_t place, bool varies,
                                                        bool isThorough) {
  // Working out a shape's sizes costs about as much as a run, so each serves this many.
  constexpr size_t kUsesOfShape = 4;
  const size_t rung = ladder[place];
  if (!varies) {
    const size_t awkward = awkwardShapeAt(rung);
    llvm::SmallVector<Move, 2> moves = {{.shape = awkward}};
    // Only the heaviest shape needs both: below it, the awkward one does the same or worse.
    if (place == 0 && awkward != rung) moves.push_back({.shape = rung});
    if (isThorough && awkward != rung) moves.push_back({.shape = awkward, .hasOnlyLarge = true});
    if (isThorough && hasLargeWorkspace_ && shapes_[awkward].workspacesCanRise)
      moves.push_back({.shape = awkward, .workspace = {WorkspaceChoice::Shares::LargestRise}});
    return moves;
  }
  std::vector<size_t>& drawn = drawnBelow_[rung];
  if (drawn.empty() || random_() % kUsesOfShape == 0)
    drawn.push_back(drawBelow(rung, ladder[std::min(place + 1, ladder.size() - 1)]));
  return {Move{drawn[drawn.size() - 1 - random_() % std::min(drawn.size(), 2 * kUsesOfShape)],
               WorkspaceChoice::drawn(random_)}};
}

WalkMoves::Shape WalkMoves::shapeOf(Point point, std::vector<int64_t> usedSizes, size_t rung) const {
  Shape shape{std::move(point), std::move(usedSizes), rung};
  for (const size_t place : tensorsByFirstUse_)
    shape.largestTensor = std::max(shape.largestTensor, shape.usedSizes[place]);
  shape.workspacesCanRise = countLargest(llvm::makeArrayRef(shape.usedSizes).drop_front(firstWorkspace_)) > 1;
  return shape;
}

/// With each side up to `less()` shorter. Empty where that is no other shape of the rung's range.
std::optional<WalkMoves::Shape> WalkMoves::shapeNear(size_t rung, Point point,
                                                     llvm::function_ref<int64_t()> less) const {
  const Point& upper = grid_.rungs[rung].shape;
  const ShapeSet& shapes = *llvm::find_if(sets_, [&](const ShapeSet& set) { return set.contains(upper); });
  for (size_t i = 0; i < point.size(); ++i) {
    const Dimension& dimension = shapes.domain().dimensions[i];
    if (dimension.role != AxisRole::Batch) point[i] -= less();
    point[i] = dimension.values.atOrBelow(point[i]).value_or(dimension.values.hull().lo);
  }
  if (point == upper || !shapes.contains(point)) return std::nullopt;
  std::vector<int64_t> used = trials_.requestsFor(usedSizes_.at(point));
  for (int64_t& bytes : used) bytes = std::clamp<int64_t>(bytes, 0, limits::kBytes);
  Shape shape = shapeOf(std::move(point), std::move(used), rung);
  const auto total = [](const Shape& one) { return std::accumulate(one.usedSizes.begin(), one.usedSizes.end(), 1.0); };
  shape.weight = total(shape) / total(shapes_[rung]);
  return shape;
}

size_t WalkMoves::drawBelow(size_t rung, size_t below) {
  const double share = std::max(kShareOverRung * (fraction() - 1) + 1, 0.0);
  Point point = grid_.rungs[rung].shape;
  for (size_t i = 0; i < point.size(); ++i) point[i] = partWay(point[i], grid_.rungs[below].shape[i], share);
  auto shape = shapeNear(rung, std::move(point), [&] { return static_cast<int64_t>(random_() % kRoundingReach); });
  if (!shape) return rung;
  shapes_.push_back(std::move(*shape));
  return shapes_.size() - 1;
}

/// The pairs of large tensors of which the later is only just too large for the place of the earlier.
size_t WalkMoves::countNearMisses(const Shape& shape) const {
  constexpr int64_t kLargeShare = 4;
  constexpr int64_t kNearShare = 32;
  llvm::SmallVector<int64_t, 16> earlier;
  size_t misses = 0;
  for (const size_t place : tensorsByFirstUse_) {
    const int64_t bytes = shape.usedSizes[place];
    if (bytes < shape.largestTensor / kLargeShare) continue;
    misses += llvm::count_if(earlier, [&](int64_t hole) { return hole < bytes && bytes - hole < bytes / kNearShare; });
    earlier.push_back(bytes);
  }
  return misses;
}

size_t WalkMoves::awkwardShapeAt(size_t rung) {
  if (awkward_[rung]) return *awkward_[rung];
  std::optional<Shape> worst;
  size_t mostMisses = countNearMisses(shapes_[rung]);
  for (int64_t less = 1; less < kRoundingReach; ++less) {
    auto shape = shapeNear(rung, grid_.rungs[rung].shape, [&] { return less; });
    if (const size_t misses = shape ? countNearMisses(*shape) : 0; misses > mostMisses)
      mostMisses = misses, worst = std::move(shape);
  }
  if (worst) shapes_.push_back(std::move(*worst));
  return *(awkward_[rung] = worst ? shapes_.size() - 1 : rung);
}

const TrialRuns::Sizes& WalkMoves::sizesOf(const Move& move) {
  const Shape& shape = shapes_[move.shape];
  const int64_t least = move.hasOnlyLarge ? shape.largestTensor / 2 : 0;
  for (size_t i = 0; i < firstWorkspace_; ++i)
    sizes_[usedClasses_[i]] = shape.usedSizes[i] < least ? 0 : shape.usedSizes[i];
  workspaces_.assign(shape.usedSizes.begin() + static_cast<ptrdiff_t>(firstWorkspace_), shape.usedSizes.end());
  move.workspace.applyTo(workspaces_, random_);
  for (size_t i = 0; i < workspaces_.size(); ++i) sizes_[usedClasses_[firstWorkspace_ + i]] = workspaces_[i];
  return sizes_;
}

int64_t WalkMoves::blockOfRung(size_t rung) const {
  if (!blocks_[rung]) blocks_[rung] = runtime_.session().script->patternBlockBytes(grid_.rungs[rung].sizes);
  return *blocks_[rung];
}

int64_t WalkMoves::blockOf(const Move& move) const {
  return partWay(0, blockOfRung(shapes_[move.shape].rung), shapes_[move.shape].weight);
}

int64_t WalkMoves::blockAbove(const Move& move, int64_t unit) const {
  const int64_t bytes = blockOf(move);
  return std::max(bytes, std::min({regionFor(bytes), bytes + unit, mostBlock_}));
}

std::vector<int64_t> WalkMoves::foreignBlocks(const Arena& arena, int64_t unit, bool varies) {
  std::vector<int64_t> blocks = {0};
  if (sharing_ != PatternKeys::Sharing::Any) return blocks;
  const auto add = [&](int64_t bytes) {
    if (bytes >= unit && bytes <= mostBlock_) blocks.push_back(bytes);
  };
  if (varies) {
    // One for each size of region, and half the time the largest, which leaves least of it.
    for (int64_t bytes = regionFor(unit); bytes / 2 < mostBlock_; bytes *= 2)
      add(partWay(bytes / 2, std::min(bytes, mostBlock_), std::min(2 * fraction(), 1.0)));
  } else {
    // A block does most harm where it just fills a region, or is just too large for one.
    add(mostBlock_);
    for (int64_t bytes = regionFor(unit); bytes < mostBlock_; bytes *= 2) add(bytes), add(bytes + 1);
    arena.forEachFree([&](int64_t bytes, Arena::Tag) { add(bytes); });
    add(Arena::surelyAvailable(arena.roomBytes()));
  }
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
        runtime_.session().script->patternBlockBytes(trials_.requestsFor(runtime_.sizer().distinctAt(*shape)));
    const int64_t miss = std::abs(bytes - blockBytes) + std::abs(regionFor(bytes) - regionFor(blockBytes));
    if (miss < leastMiss) leastMiss = miss, best = shape;
    if (leastMiss < blockBytes / kRungsPerOctave) break;
  }
  return best;
}

std::vector<Point> WalkMoves::shapesFor(const std::vector<Move>& way) const {
  std::vector<Point> shapes;
  for (const Move& move : way) {
    const Point& shape = shapes_[move.shape].point;
    if (move.block.isOwn && !llvm::is_contained(shapes, shape)) shapes.push_back(shape);
    if (!move.block.isOwn && move.block.bytes > 0 && sharing_ == PatternKeys::Sharing::Any)
      if (auto recorder = recorderOf(move.block.bytes, shape)) shapes.push_back(std::move(*recorder));
    shapes.push_back(shape);
  }
  return shapes;
}

}  // namespace memplan
