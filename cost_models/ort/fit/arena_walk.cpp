#include "cost_models/ort/fit/arena_walk.h"

#include <llvm/ADT/STLExtras.h>

#include "cost_models/ort/fit/walk_step.h"

namespace memplan {
namespace {

/// States that agree to this share of the memory are one, and as much is held back for what that passes over.
constexpr int64_t kUnitsInMemory = 32;
/// A walk seldom ends with more than this many times the live bytes, so a larger device needs no coarser unit.
constexpr int64_t kUsualGrowth = 4;
/// No walk has been seen to reserve a third of this many times the live bytes, so a glance need not look.
constexpr int64_t kAmpleGrowth = 32;
/// The weights leave dozens of small holes, of which small requests use one or two.
constexpr size_t kKeptHoles = 2;
/// In requests and releases: a glance, and the rounds that vary the moves. A million take about 15 ms.
constexpr size_t kGlanceWork = 200'000;
constexpr size_t kVariedWork = 3'000'000;
/// A large device has thousands of states. Those nearest to failing come first, and after this much the rest are left.
constexpr size_t kMostWork = 8'000'000;
/// A walk that left states must also hold in this share less memory.
constexpr int64_t kShareForLeftStates = 8;
/// The work for the states in which the device is full, and how many shapes each gets below how many rungs.
constexpr size_t kProbingWork = 1'500'000;
constexpr size_t kDrawsOfProbe = 16;
constexpr size_t kRungsOfProbe = 4;
/// A move costs about this many beside its own.
constexpr size_t kWorkOfMove = 16;
/// Few states are soon tried through.
constexpr size_t kMostRounds = 32;

int64_t memoryOf(const OrtRuntime& runtime, const FitQuestion& question) {
  return std::min(question.capacity, runtime.session().settings.arena.limit);
}

/// Decides which states are expanded, in what order, and for how long.
class ArenaWalk {
 public:
  ArenaWalk(const OrtRuntime& runtime, const FitQuestion& question, WalkOptions options)
      : runtime_(runtime),
        question_(question),
        options_(options),
        effort_(std::max(question.effort, 1)),
        moves_(runtime, question.ranges, effort_),
        usableBytes_(usableBytes()),
        heldBackBytes_(std::clamp<int64_t>(usableBytes_, 0, saturatingMul(moves_.mostLive(), kUsualGrowth)) /
                       kUnitsInMemory),
        unit_(std::max<int64_t>(heldBackBytes_ / (effort_ > 1 ? 2 : 1), 1)),
        mostWork_(question.isGlance() ? kGlanceWork : (options.blocksLeak ? kVariedWork : kMostWork) * effort_),
        states_(unit_, saturatingMul(moves_.mostLive(), kAmpleGrowth)),
        step_(runtime, moves_, states_, {unit_, effort_, question.isGlance(), options.isCautious}) {}

  /// The first part, and all of a glance.
  void walkGrid() {
    if (question_.isGlance() && usableBytes_ / kAmpleGrowth > moves_.mostLive() + kGiB) return;
    addRoots();
    expandNewStates();
  }

  /// Whether the grid has states that it should have tried. Blocks that leak make states without end, and a glance
  /// claims nothing.
  bool leftStates() const {
    return step_.holds() && states_.hasNewClass() && !options_.blocksLeak && !question_.isGlance();
  }

  /// Which region a middling tensor lands in turns on sizes that no grid tells apart. So every state is tried again
  /// with shapes, blocks and workspaces from between the grid's, and each time another arena stands for it.
  void walkBetweenRungs() {
    if (question_.isGlance()) return;
    states_.varyStandIns();
    const size_t enough = work() + kVariedWork * effort_;
    // Where the grid was walked whole, the first round is whole too.
    size_t most = states_.hasNewClass() ? enough : 2 * mostWork_ + kVariedWork;
    for (size_t round = 0; step_.holds() && work() < enough && round < kMostRounds * effort_; ++round, most = enough) {
      if (round > 0) addRoots();
      for (size_t i = 0; i < states_.classCount() && step_.holds() && work() < most; ++i) {
        step_.expand(i, /*varies=*/true);
        expandNewStates();
      }
    }
    probeFullStates();
  }

  bool holds() const { return step_.holds(); }

  WalkResult result() const {
    WalkResult result{holds(), step_.reservedBytes(), states_.classCount(), step_.runs()};
    if (moves_.rungCount() > 1 && result.states > 0)
      result.reservedBytes = std::min(result.reservedBytes + heldBackBytes_, question_.capacity);
    if (question_.isGlance() && options_.isCautious) return result;
    const std::vector<WalkMoves::Move> way = states_.wayTo(step_.worst());
    result.shapes = moves_.shapesFor(way);
    const bool takesNoWorkspace = !way.empty() && way.back().workspace.shares == WorkspaceChoice::Shares::None &&
                                  !runtime_.program().workspaces.empty();
    result.variant = step_.worst().weightOrder + (takesNoWorkspace ? runtime_.weightOrderCount() : 0);
    return result;
  }

 private:
  int64_t usableBytes() const {
    const int64_t memory = memoryOf(runtime_, question_);
    return memory == kInfinity ? memory : memory - runtime_.program().weightBytes();
  }

  size_t work() const { return step_.runs() * (moves_.trials().length() + kWorkOfMove); }

  void addRoots() {
    for (size_t order = 0; order < runtime_.weightOrderCount() && step_.holds(); ++order) {
      std::optional<Arena> arena = runtime_.loadedArena(question_.capacity, order);
      if (!arena || !arena->growDirectTo(arena->directBytes() + moves_.directBytes()))
        return step_.fail({.weightOrder = order});
      arena->forgetHolesBelow(unit_, kKeptHoles * effort_);
      if (options_.isCautious) arena->holdBack(heldBackBytes_);
      step_.addRoot(*arena, order);
    }
  }

  void expandNewStates() {
    while (step_.holds() && states_.hasNewClass() && work() <= mostWork_)
      step_.expand(states_.takeNewClass(), /*varies=*/false);
  }

  /// A state, and a block beside which it has no room for another region.
  struct FullState {
    int64_t spareBytes;
    size_t state;
    int64_t blockBytes;
  };

  /// Those with least to spare first.
  std::vector<FullState> findFullStates() {
    std::vector<FullState> found;
    Arena arena({});
    for (size_t i = 0; i < states_.classCount() && step_.holds(); ++i) {
      const WalkStates::State& state = states_[states_.standInOf(i)];
      for (const int64_t bytes :
           state.blockBytes ? std::vector{*state.blockBytes} : moves_.foreignBlocks(state.arena, unit_, false)) {
        arena = state.arena;
        moves_.trials().takeBlock(arena, bytes);
        int64_t spare = arena.roomBytes();
        if (spare >= moves_.mostLive()) continue;
        arena.forEachFree([&](int64_t free, Arena::Tag) { spare += free; });
        found.push_back({spare, states_.standInOf(i), bytes});
      }
    }
    std::ranges::stable_sort(found, {}, &FullState::spareBytes);
    return found;
  }

  /// Where no region can be opened, a run can fail in a window of sizes that is only 2% wide. So the heaviest rungs are
  /// tried there many times more.
  void probeFullStates() {
    const size_t enough = work() + kProbingWork * effort_;
    for (const FullState& full : findFullStates()) {
      if (work() >= enough) return;
      for (const std::vector<size_t>& ladder : moves_.ladders()) {
        for (size_t draw = 0; draw < kDrawsOfProbe * std::min(ladder.size(), kRungsOfProbe); ++draw) {
          WalkMoves::Move move = moves_.runsAt(ladder, draw / kDrawsOfProbe, true, true).front();
          move.block = {full.blockBytes};
          if (!step_.tryMove({full.state, move, states_[full.state].arrival.weightOrder})) return;
        }
      }
    }
  }

  const OrtRuntime& runtime_;
  const FitQuestion& question_;
  WalkOptions options_;
  int effort_;
  WalkMoves moves_;
  int64_t usableBytes_;
  int64_t heldBackBytes_;
  int64_t unit_;
  size_t mostWork_;  ///< Past it, new states are no longer expanded first.
  WalkStates states_;
  WalkStep step_;
};

bool holdsInLess(const OrtRuntime& runtime, FitQuestion question, WalkOptions options) {
  question.capacity = memoryOf(runtime, question);
  if (question.capacity == kInfinity) return true;
  question.capacity -= question.capacity / kShareForLeftStates;
  ArenaWalk walk(runtime, question, options);
  walk.walkGrid();
  walk.walkBetweenRungs();
  return walk.holds();
}

}  // namespace

WalkResult walkArena(const OrtRuntime& runtime, const FitQuestion& question, WalkOptions options) {
  ArenaWalk walk(runtime, question, options);
  walk.walkGrid();
  const bool leftStates = walk.leftStates();
  const bool hasMargin = !leftStates || holdsInLess(runtime, question, options);
  if (hasMargin) walk.walkBetweenRungs();
  WalkResult result = walk.result();
  result.holds = result.holds && hasMargin;
  if (leftStates)
    result.reservedBytes =
        std::min(saturatingAdd(result.reservedBytes, result.reservedBytes / kShareForLeftStates), question.capacity);
  return result;
}

}  // namespace memplan
