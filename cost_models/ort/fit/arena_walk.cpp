#include "cost_models/ort/fit/arena_walk.h"

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

#include <queue>
#include <unordered_set>

#include "cost_models/ort/fit/walk_moves.h"

namespace memplan {
namespace {

/// States that agree to this share of the memory are one, and as much is held back for what that passes over.
constexpr int64_t kUnitsInMemory = 32;
/// A walk seldom ends with more than this many times the live bytes, so a larger device needs no coarser unit.
constexpr int64_t kUsualGrowth = 4;
/// No walk has been seen to reserve a third of this many times the live bytes, so a glance need not look.
constexpr int64_t kAmpleGrowth = 32;
/// A run with this many times its live bytes free in one piece opens no region.
constexpr int64_t kSureRoom = 2;
/// After this many rungs of a ladder that opened no region, the smaller ones will not either.
constexpr int kQuietRungs = 4;
/// In requests and releases; a few milliseconds.
constexpr size_t kGlanceWork = 400'000;

class ArenaWalk {
 public:
  ArenaWalk(const OrtRuntime& runtime, const FitQuestion& question, bool isCautious)
      : runtime_(runtime),
        question_(question),
        isCautious_(isCautious),
        effort_(std::max(question.effort, 1)),
        moves_(runtime, question.ranges, effort_),
        scratch_({}) {
    const int64_t memory = std::min(question.capacity, runtime.session().settings.arena.limit);
    usableBytes_ = memory == kInfinity ? memory : memory - runtime.program().weightBytes();
    const int64_t span = std::max<int64_t>(std::min(usableBytes_, saturatingMul(moves_.mostLive, kUsualGrowth)), 0);
    heldBackBytes_ = span / kUnitsInMemory;
    unit_ = std::max<int64_t>(heldBackBytes_ / effort_, 1);
  }

  WalkResult run() && {
    if (question_.isGlance() && usableBytes_ / kAmpleGrowth > moves_.mostLive + kGiB) return result_;
    addRoots();
    while (result_.holds && !open_.empty() && !isOutOfTime()) {
      const size_t at = open_.top().second;
      open_.pop();
      expand(at);
    }
    result_.states = states_.size();
    if (!moves_.isOneShape)
      result_.reservedBytes = std::min(result_.reservedBytes + heldBackBytes_, question_.capacity);
    if (!question_.isGlance() || !isCautious_) spellWay();
    return std::move(result_);
  }

 private:
  using Block = TrialRuns::Block;
  static constexpr size_t kNone = SIZE_MAX;

  /// How a state came about.
  struct Arrival {
    size_t parent = kNone;
    WalkMoves::Move move;
    size_t weightOrder = 0;
  };
  struct State {
    Arena arena;
    Arrival arrival;
    /// Where all shapes share one key: the block of the first run. Empty before that run.
    std::optional<int64_t> blockBytes;
  };

  bool isOutOfTime() const { return question_.isGlance() && result_.runs * moves_.trials.length() > kGlanceWork; }

  size_t keyOf(const Arena& arena, std::optional<int64_t> blockBytes) const {
    llvm::SmallVector<int64_t, 32> sizes;
    const int64_t ample = saturatingMul(moves_.mostLive, kAmpleGrowth);
    arena.forEachFree([&](int64_t bytes, Arena::Tag tag) {
      if (bytes >= unit_) sizes.push_back(std::min(bytes, ample) / unit_ * (tag == Arena::kUntagged ? 1 : -1));
    });
    llvm::sort(sizes);
    return llvm::hash_combine(llvm::hash_combine_range(sizes.begin(), sizes.end()), arena.heldBytes() / unit_,
                              std::min(arena.nextRegionBytes(), arena.roomBytes()) / unit_, blockBytes.value_or(-1));
  }

  void reach(const Arena& arena, const Arrival& arrival, std::optional<int64_t> blockBytes) {
    // Where the driver had less than was asked for, the arena may have taken all that was left.
    const int64_t reserved = arena.wasCutShort() ? arena.ceilingBytes() : arena.peakHeldBytes();
    if (reserved > result_.reservedBytes) result_.reservedBytes = reserved, worst_ = arrival;
    if (!keys_.insert(keyOf(arena, blockBytes)).second) return;
    // Those nearest to failing come first, so that a glance meets most failures.
    open_.emplace(-saturatingAdd(arena.roomBytes(), arena.largestFreeBytes()), states_.size());
    states_.push_back({arena, arrival, blockBytes});
  }

  void addRoots() {
    for (size_t order = 0; order < runtime_.weightOrderCount() && result_.holds; ++order) {
      std::optional<Arena> arena = runtime_.loadedArena(question_.capacity, order);
      if (!arena || !arena->growDirectTo(arena->directBytes() + moves_.directBytes))
        return fail({.weightOrder = order});
      if (isCautious_) arena->holdBack(heldBackBytes_);
      reach(*arena, {.weightOrder = order}, std::nullopt);
    }
  }

  void fail(const Arrival& arrival) {
    result_.holds = false;
    worst_ = arrival;
  }

  void expand(size_t at) {
    const State state = states_[at];
    if (moves_.sharing == PatternKeys::Sharing::OneKey && !state.blockBytes) return tryFirstRuns(at, state);
    if (state.blockBytes) return tryRuns(at, state, {*state.blockBytes});
    // Blocks that leave the same room to the run are one choice.
    llvm::SmallVector<size_t, 32> tried;
    for (const int64_t bytes : moves_.foreignBlocks(state.arena, unit_)) {
      scratch_ = state.arena;
      moves_.trials.takeBlock(scratch_, bytes);
      if (const size_t key = keyOf(scratch_, 0); !llvm::is_contained(tried, key)) {
        tried.push_back(key);
        tryRuns(at, state, {bytes});
      }
    }
    if (moves_.sharing) tryRuns(at, state, {.isOwn = true});
  }

  /// The first run has no block, and decides the one of all later runs.
  void tryFirstRuns(size_t at, const State& state) {
    for (size_t run = 0; run < moves_.runs.size() && result_.holds; ++run) {
      const Arrival arrival{at, {run}, state.arrival.weightOrder};
      if (tryMove(state.arena, arrival)) reach(scratch_, arrival, moves_.blockOfRunsLike(run, unit_));
    }
  }

  /// With `isOwn`, each run has its own block.
  void tryRuns(size_t at, const State& state, Block block) {
    scratch_ = state.arena;
    const Arena::Chunk held = moves_.trials.takeBlock(scratch_, block.bytes);
    const int64_t heldBefore = scratch_.heldBytes();
    const int64_t freeBytes = scratch_.largestFreeBytes(Arena::kUntagged);
    moves_.trials.endRun(scratch_, held);
    reach(scratch_, {at, {moves_.lightestRun, block}, state.arrival.weightOrder}, state.blockBytes);

    std::vector<std::optional<bool>> grows(moves_.runs.size());
    for (const std::vector<size_t>& ladder : moves_.ladders) {
      int quiet = 0;
      for (const size_t run : ladder) {
        if (!result_.holds || quiet == kQuietRungs * effort_) break;
        if (!block.isOwn && moves_.runs[run].liveBytes <= freeBytes / kSureRoom) break;
        if (!grows[run]) {
          if (block.isOwn) block.bytes = moves_.blockOf(run);
          const Arrival arrival{at, {run, block}, state.arrival.weightOrder};
          if (!tryMove(state.arena, arrival)) return;
          grows[run] = scratch_.peakHeldBytes() > heldBefore;
          reach(scratch_, arrival, state.blockBytes);
        }
        quiet = *grows[run] ? 0 : quiet + 1;
      }
    }
  }

  /// It leaves the arena after the move in `scratch_`.
  bool tryMove(const Arena& from, const Arrival& arrival) {
    ++result_.runs;
    scratch_ = from;
    if (moves_.trials.run(scratch_, moves_.runs[arrival.move.run].sizes, arrival.move.block)) return true;
    return fail(arrival), false;
  }

  void spellWay() {
    std::vector<WalkMoves::Move> way;
    for (Arrival step = worst_; step.parent != kNone; step = states_[step.parent].arrival) way.push_back(step.move);
    std::ranges::reverse(way);
    result_.shapes = moves_.shapesFor(way);
    const bool takesWorkspace = way.empty() || moves_.runs[way.back().run].takesWorkspace;
    result_.variant = worst_.weightOrder + (takesWorkspace ? 0 : runtime_.weightOrderCount());
  }

  const OrtRuntime& runtime_;
  const FitQuestion& question_;
  bool isCautious_;
  int effort_;
  WalkMoves moves_;
  int64_t usableBytes_ = 0;
  int64_t heldBackBytes_ = 0;
  int64_t unit_ = 1;

  std::vector<State> states_;
  std::unordered_set<size_t> keys_;
  std::priority_queue<std::pair<int64_t, size_t>> open_;
  Arena scratch_;
  Arrival worst_;
  WalkResult result_;
};

}  // namespace

WalkResult walkArena(const OrtRuntime& runtime, const FitQuestion& question, bool isCautious) {
  return ArenaWalk(runtime, question, isCautious).run();
}

}  // namespace memplan
