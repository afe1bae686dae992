#include "cost_models/ort/fit/arena_walk.h"

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <deque>
#include <queue>
#include <unordered_map>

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
/// After this many rungs of a ladder that opened no region, the smaller ones seldom do.
constexpr size_t kQuietRungs = 3;
/// A smaller run can strand more of a region than a larger one, until two of its tensors fit there. So where the device
/// is nearly full, the walk goes down a whole octave.
constexpr size_t kQuietRungsWhenFull = 9;
/// A run that opens this many regions has stranded some.
constexpr size_t kRegionsInDoubt = 3;
/// The weights leave dozens of small holes, of which small requests use one or two.
constexpr size_t kKeptHoles = 2;
/// In requests and releases: a glance, and the rounds that vary the moves. A million take about 15 ms.
constexpr size_t kGlanceWork = 200'000;
constexpr size_t kVariedWork = 3'000'000;
/// A large device has thousands of states. Those nearest to failing come first, and after this much the rest are left.
constexpr size_t kMostWork = 12'000'000;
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

class ArenaWalk {
 public:
  ArenaWalk(const OrtRuntime& runtime, const FitQuestion& question, bool isCautious)
      : runtime_(runtime),
        question_(question),
        isCautious_(isCautious),
        effort_(std::max(question.effort, 1)),
        moves_(runtime, question.ranges, effort_),
        mostLive_(moves_.mostLive()),
        lightestRung_(moves_.lightestRung()),
        scratch_({}) {
    const int64_t memory = std::min(question.capacity, runtime.session().settings.arena.limit);
    usableBytes_ = memory == kInfinity ? memory : memory - runtime.program().weightBytes();
    heldBackBytes_ = std::clamp<int64_t>(usableBytes_, 0, saturatingMul(mostLive_, kUsualGrowth)) / kUnitsInMemory;
    unit_ = std::max<int64_t>(heldBackBytes_ / (effort_ > 1 ? 2 : 1), 1);
    mostWork_ = kMostWork * effort_;
    // Blocks that leak make states without end. The caller has set aside all that can leak.
    const SessionModel& session = runtime.session();
    if (session.blockKeepsTag && !session.settings.shrinksAfterRun && runtime.patternKeys() != nullptr &&
        moves_.sharing() != PatternKeys::Sharing::OneKey)
      mostWork_ = kVariedWork * effort_;
    if (question.isGlance()) mostWork_ = kGlanceWork;
  }

  WalkResult run() && {
    if (question_.isGlance() && usableBytes_ / kAmpleGrowth > mostLive_ + kGiB) return result_;
    addRoots();
    expandNewStates();
    const bool isWhole = open_.empty();
    result_.leftStates = !isWhole && mostWork_ == kMostWork * effort_;
    // Which region a middling tensor lands in turns on sizes that no grid tells apart. So every state is tried again
    // with shapes, blocks and workspaces from between the grid's, and each time another arena stands for it.
    const size_t enough = question_.isGlance() ? 0 : work() + kVariedWork * effort_;
    for (size_t round = 0; result_.holds && work() < enough && round < kMostRounds * effort_; ++round) {
      if (round > 0) addRoots();
      for (size_t i = 0; i < classes_.size() && result_.holds &&
                         work() < (round == 0 && isWhole ? 2 * mostWork_ + kVariedWork : enough);
           ++i) {
        expand(i, /*varies=*/true);
        expandNewStates();
      }
    }
    if (!question_.isGlance()) probeFullStates();
    result_.states = classes_.size();
    if (moves_.rungCount() > 1)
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
    bool hasSpareRegion = false;  ///< On its way, a run in doubt was taken to open one more. That happens once.
  };
  struct State {
    Arena arena;
    Arrival arrival;
    /// Where all shapes share one key: the block of the first run. Empty before that run.
    std::optional<int64_t> blockBytes;
  };
  /// States that are nearly equal.
  struct StateClass {
    size_t state = 0;     ///< The one that stands for them now.
    size_t meetings = 1;  ///< Since it was last expanded.
  };

  size_t work() const { return result_.runs * (moves_.trials().length() + kWorkOfMove); }

  size_t keyOf(const Arena& arena, std::optional<int64_t> blockBytes) const {
    // A sum, so that the order of the regions does not count.
    size_t regions = 0;
    const int64_t ample = saturatingMul(mostLive_, kAmpleGrowth);
    arena.forEachFree([&](int64_t bytes, Arena::Tag tag) {
      if (bytes >= unit_)
        regions += llvm::hash_value(std::min(bytes, ample) / unit_ * (tag == Arena::kUntagged ? 1 : -1));
    });
    const int64_t block = blockBytes.value_or(0);
    const std::array<int64_t, 5> parts = {
        static_cast<int64_t>(regions), arena.heldBytes() / unit_,
        std::min(arena.nextRegionBytes(), arena.roomBytes()) / unit_, blockBytes ? block / unit_ : -1,
        block < unit_ ? 0 : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(block)))};
    return llvm::hash_combine_range(parts.begin(), parts.end());
  }

  void reach(const Arena& arena, const Arrival& arrival, std::optional<int64_t> blockBytes) {
    // Where the driver had less than was asked for, the arena may have taken all that was left.
    const int64_t reserved = arena.wasCutShort() ? arena.ceilingBytes() : arena.peakHeldBytes();
    if (reserved > result_.reservedBytes) result_.reservedBytes = reserved, worst_ = arrival;
    const auto [entry, isNew] = classOfKey_.try_emplace(keyOf(arena, blockBytes), classes_.size());
    if (isNew) {
      // Those nearest to failing come first, so that a glance meets most failures.
      open_.emplace(-saturatingAdd(arena.roomBytes(), arena.largestFreeBytes()), classes_.size());
      classes_.emplace_back();
    } else if (!isVarying_ || random_() % ++classes_[entry->second].meetings != 0) {
      return;
    }
    classes_[entry->second].state = states_.size();
    states_.push_back({arena, arrival, blockBytes});
  }

  void addRoots() {
    for (size_t order = 0; order < runtime_.weightOrderCount() && result_.holds; ++order) {
      std::optional<Arena> arena = runtime_.loadedArena(question_.capacity, order);
      if (!arena || !arena->growDirectTo(arena->directBytes() + moves_.directBytes()))
        return fail({.weightOrder = order});
      arena->forgetHolesBelow(unit_, kKeptHoles * effort_);
      if (isCautious_) arena->holdBack(heldBackBytes_);
      reach(*arena, {.weightOrder = order}, std::nullopt);
    }
  }

  void fail(const Arrival& arrival) {
    result_.holds = false;
    worst_ = arrival;
  }

  void expandNewStates() {
    while (result_.holds && !open_.empty() && work() <= mostWork_) {
      const size_t next = open_.top().second;
      open_.pop();
      expand(next, /*varies=*/false);
    }
  }

  /// Where no region can be opened, a run can fail in a window of sizes that is only 2% wide. So the heaviest rungs are
  /// tried there many times more, the states with least to spare first.
  void probeFullStates() {
    struct Probe {
      int64_t spareBytes;
      size_t state;
      int64_t blockBytes;
    };
    std::vector<Probe> probes;
    for (size_t i = 0; i < classes_.size() && result_.holds; ++i) {
      const State& state = states_[classes_[i].state];
      for (const int64_t bytes :
           state.blockBytes ? std::vector{*state.blockBytes} : moves_.foreignBlocks(state.arena, unit_, false)) {
        scratch_ = state.arena;
        moves_.trials().takeBlock(scratch_, bytes);
        int64_t spare = scratch_.roomBytes();
        if (spare >= mostLive_) continue;
        scratch_.forEachFree([&](int64_t free, Arena::Tag) { spare += free; });
        probes.push_back({spare, classes_[i].state, bytes});
      }
    }
    llvm::stable_sort(probes, [](const Probe& a, const Probe& b) { return a.spareBytes < b.spareBytes; });
    const size_t enough = work() + kProbingWork * effort_;
    for (size_t i = 0; i < probes.size() && result_.holds && work() < enough; ++i) {
      const Probe& probe = probes[i];
      for (const std::vector<size_t>& ladder : moves_.ladders()) {
        for (size_t draw = 0; draw < kDrawsOfProbe * std::min(ladder.size(), kRungsOfProbe); ++draw) {
          Arrival arrival{probe.state, moves_.runsAt(ladder, draw / kDrawsOfProbe, true, true).front(),
                          states_[probe.state].arrival.weightOrder};
          arrival.move.block = {probe.blockBytes};
          ++result_.runs;
          scratch_ = states_[probe.state].arena;
          if (!moves_.trials().run(scratch_, moves_.sizesOf(arrival.move), arrival.move.block)) return fail(arrival);
        }
      }
    }
  }

  void expand(size_t stateClass, bool varies) {
    const size_t at = classes_[stateClass].state;
    const State& state = states_[at];
    classes_[stateClass].meetings = 0;
    isVarying_ = isVarying_ || varies;
    if (moves_.sharing() == PatternKeys::Sharing::OneKey && !state.blockBytes) return tryFirstRuns(at, varies);
    if (state.blockBytes) return tryRuns(at, {*state.blockBytes}, varies);
    // Blocks that leave the same room to the run are one choice.
    llvm::SmallVector<size_t, 32> tried;
    for (const int64_t bytes : moves_.foreignBlocks(state.arena, unit_, varies)) {
      scratch_ = state.arena;
      moves_.trials().takeBlock(scratch_, bytes);
      if (const size_t key = keyOf(scratch_, std::nullopt); !llvm::is_contained(tried, key)) {
        tried.push_back(key);
        tryRuns(at, {bytes}, varies);
      }
    }
    // Where blocks are foreign, one beside a light run does what a run in its own does.
    if (moves_.sharing() == PatternKeys::Sharing::None) tryRuns(at, {.isOwn = true}, varies);
  }

  /// The first run has no block, and decides the one of all later runs.
  void tryFirstRuns(size_t at, bool varies) {
    std::vector<bool> tried(moves_.rungCount());
    for (const std::vector<size_t>& ladder : moves_.ladders()) {
      for (size_t place = 0; place < ladder.size() && result_.holds; ++place) {
        if (tried[ladder[place]]) continue;
        tried[ladder[place]] = true;
        for (const WalkMoves::Move& move : moves_.runsAt(ladder, place, varies, !question_.isGlance())) {
          tryAnyWorkspace({at, move, states_[at].arrival.weightOrder}, [&](const Arrival& taken) {
            reach(scratch_, taken,
                  varies && random_() % 2 == 0 ? moves_.blockOf(taken.move) : moves_.blockAbove(taken.move, unit_));
          });
        }
      }
    }
  }

  /// With `isOwn`, each run has its own block.
  void tryRuns(size_t at, Block block, bool varies) {
    const State& state = states_[at];
    scratch_ = state.arena;
    const Arena::Chunk held = moves_.trials().takeBlock(scratch_, block.bytes);
    const int64_t heldBefore = scratch_.heldBytes();
    const int64_t freeBytes = scratch_.largestFreeBytes();
    const bool isFull = !question_.isGlance() && scratch_.roomBytes() < mostLive_;
    const size_t mostQuiet = isFull ? kQuietRungsWhenFull : kQuietRungs + (varies ? effort_ : 0);
    moves_.trials().endRun(scratch_, held);
    Arrival arrival{
        at, {.shape = lightestRung_, .block = block}, state.arrival.weightOrder, state.arrival.hasSpareRegion};
    if (isChanged(state.arena)) reach(scratch_, arrival, state.blockBytes);

    grows_.assign(moves_.rungCount(), std::nullopt);
    for (const std::vector<size_t>& ladder : moves_.ladders()) {
      for (size_t place = 0, quiet = 0; place < ladder.size() && quiet < mostQuiet && result_.holds; ++place) {
        const size_t rung = ladder[place];
        if (!block.isOwn && moves_.liveBytesOf(rung) <= freeBytes / kSureRoom) break;
        if (!grows_[rung]) {
          grows_[rung] = false;
          for (const WalkMoves::Move& move : moves_.runsAt(ladder, place, varies, !question_.isGlance())) {
            arrival.move = move;
            arrival.move.block = block.isOwn ? Block{moves_.blockOf(arrival.move), true} : block;
            tryAnyWorkspace(arrival, [&](const Arrival& taken) {
              if (scratch_.peakHeldBytes() > heldBefore) grows_[rung] = true;
              if (isChanged(state.arena)) reach(scratch_, taken, state.blockBytes);
            });
          }
        }
        quiet = *grows_[rung] ? 0 : quiet + 1;
      }
    }
  }

  /// Whether `scratch_` may be another state than the arena that it came from.
  bool isChanged(const Arena& from) const {
    const SessionModel& session = runtime_.session();
    return scratch_.heldBytes() != from.heldBytes() || scratch_.nextRegionBytes() != from.nextRegionBytes() ||
           session.blockKeepsTag || session.settings.shrinksAfterRun;
  }

  /// How many regions a run strands turns on what its workspaces and small tensors split, in more ways than are tried.
  /// So one that opened several, which `scratch_` shows, may have opened one more.
  bool isInDoubt(const Arrival& arrival) const {
    return isCautious_ && moves_.hasLargeWorkspace() &&
           scratch_.regionCount() >= states_[arrival.parent].arena.regionCount() + kRegionsInDoubt;
  }

  /// A workspace that opens a region may as well open a smaller one, or split it so that no tensor fits in. So the move
  /// is tried again with all workspaces cut, with only that one, and with rising ones. `held` finds each run's arena in
  /// `scratch_`.
  void tryAnyWorkspace(const Arrival& arrival, llvm::function_ref<void(const Arrival&)> held) {
    const auto tryCut = [&](int64_t from, int64_t to, bool rises = false) -> int64_t {
      if (!result_.holds) return 0;
      Arrival cut = arrival;
      cut.move.cutsFrom = from, cut.move.cutsTo = to, cut.move.cutsRise = rises;
      ++result_.runs;
      scratch_ = states_[cut.parent].arena;
      if (!moves_.trials().run(scratch_, moves_.sizesOf(cut.move), cut.move.block)) return fail(cut), 0;
      const int64_t opening = moves_.trials().openingWorkspaceBytes();
      cut.hasSpareRegion = states_[cut.parent].arrival.hasSpareRegion;
      const bool mayStrandMore = !cut.hasSpareRegion && isInDoubt(cut);
      held(cut);
      cut.hasSpareRegion = true;
      if (mayStrandMore && scratch_.openNextRegion()) held(cut);
      return opening;
    };
    const auto regionBelow = [](int64_t bytes) {
      return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)) / 2);
    };
    const int64_t first = tryCut(kInfinity, 0);
    for (int64_t opening = first; opening > unit_;) opening = tryCut(0, regionBelow(opening));
    if (question_.isGlance() || arrival.move.workspaceShare != 1) return;
    for (int64_t bytes = first; bytes > unit_; bytes = regionBelow(bytes)) {
      tryCut(first, regionBelow(bytes));
      if (moves_.hasLargeWorkspace()) tryCut(0, regionBelow(bytes), /*rises=*/true);
    }
  }

  void spellWay() {
    std::vector<WalkMoves::Move> way;
    for (Arrival step = worst_; step.parent != kNone; step = states_[step.parent].arrival) way.push_back(step.move);
    std::ranges::reverse(way);
    result_.shapes = moves_.shapesFor(way);
    const bool takesNoWorkspace =
        !way.empty() && way.back().workspaceShare == 0 && !runtime_.program().workspaces.empty();
    result_.variant = worst_.weightOrder + (takesNoWorkspace ? runtime_.weightOrderCount() : 0);
  }

  const OrtRuntime& runtime_;
  const FitQuestion& question_;
  bool isCautious_;
  int effort_;
  WalkMoves moves_;
  int64_t mostLive_;
  size_t lightestRung_;
  int64_t usableBytes_ = 0;
  int64_t heldBackBytes_ = 0;
  int64_t unit_ = 1;
  size_t mostWork_ = 0;  ///< Past it, new states are no longer expanded first.

  std::deque<State> states_;
  std::vector<StateClass> classes_;
  std::unordered_map<size_t, size_t> classOfKey_;
  std::priority_queue<std::pair<int64_t, size_t>> open_;
  bool isVarying_ = false;
  std::minstd_rand random_;
  Arena scratch_;
  std::vector<std::optional<bool>> grows_;  ///< By rung, beside the block at hand.
  Arrival worst_;
  WalkResult result_;
};

}  // namespace

WalkResult walkArena(const OrtRuntime& runtime, const FitQuestion& question, bool isCautious) {
  WalkResult walk = ArenaWalk(runtime, question, isCautious).run();
  if (!walk.holds || !walk.leftStates) return walk;
  walk.reservedBytes =
      std::min(saturatingAdd(walk.reservedBytes, walk.reservedBytes / kShareForLeftStates), question.capacity);
  FitQuestion tighter = question;
  tighter.capacity = std::min(question.capacity, runtime.session().settings.arena.limit);
  if (tighter.capacity == kInfinity) return walk;
  tighter.capacity -= tighter.capacity / kShareForLeftStates;
  walk.holds = ArenaWalk(runtime, tighter, isCautious).run().holds;
  return walk;
}

}  // namespace memplan
