#include "cost_models/ort/fit/walk_step.h"

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

/// A run with this many times its live bytes free in one piece opens no region.
constexpr int64_t kSureRoom = 2;
/// After this many rungs of a ladder that opened no region, the smaller ones seldom do.
constexpr size_t kQuietRungs = 3;
/// A smaller run can strand more of a region than a larger one, until two of its tensors fit there. So where the device
/// is nearly full, the walk goes down a whole octave.
constexpr size_t kQuietRungsWhenFull = 9;
/// A run that opens this many regions has stranded some.
constexpr size_t kRegionsInDoubt = 3;

int64_t regionBelow(int64_t bytes) { return regionFor(bytes) / 2; }

}  // namespace

WalkStep::WalkStep(const OrtRuntime& runtime, WalkMoves& moves, WalkStates& states, Setup setup)
    : session_(runtime.session()), moves_(moves), states_(states), setup_(setup), scratch_({}) {}

void WalkStep::reach(const Arena& arena, const Arrival& arrival, std::optional<int64_t> blockBytes) {
  // Where the driver had less than was asked for, the arena may have taken all that was left.
  const int64_t reserved = arena.wasCutShort() ? arena.ceilingBytes() : arena.peakHeldBytes();
  if (holds_ && reserved > reservedBytes_) reservedBytes_ = reserved, worst_ = arrival;
  states_.reach(arena, arrival, blockBytes);
}

bool WalkStep::tryMove(const Arrival& arrival) {
  if (!holds_) return false;
  ++runs_;
  scratch_ = states_[arrival.parent].arena;
  if (!moves_.trials().run(scratch_, moves_.sizesOf(arrival.move), arrival.move.block)) fail(arrival);
  return holds_;
}

void WalkStep::expand(size_t stateClass, bool varies) {
  const size_t at = states_.takeStandInOf(stateClass);
  const WalkStates::State& state = states_[at];
  if (moves_.sharing() == PatternKeys::Sharing::OneKey && !state.blockBytes) return tryFirstRuns(at, varies);
  if (state.blockBytes) return tryRuns(at, {*state.blockBytes}, varies);
  // Blocks that leave the same room to the run are one choice.
  llvm::SmallVector<size_t, 32> tried;
  for (const int64_t bytes : moves_.foreignBlocks(state.arena, setup_.unit, varies)) {
    scratch_ = state.arena;
    moves_.trials().takeBlock(scratch_, bytes);
    if (const size_t key = states_.keyOf(scratch_, std::nullopt); !llvm::is_contained(tried, key)) {
      tried.push_back(key);
      tryRuns(at, {bytes}, varies);
    }
  }
  // Where blocks are foreign, one beside a light run does what a run in its own does.
  if (moves_.sharing() == PatternKeys::Sharing::None) tryRuns(at, {.isOwn = true}, varies);
}

/// The first run has no block, and decides the one of all later runs.
void WalkStep::tryFirstRuns(size_t at, bool varies) {
  std::vector<bool> tried(moves_.rungCount());
  for (const std::vector<size_t>& ladder : moves_.ladders()) {
    for (size_t place = 0; place < ladder.size() && holds_; ++place) {
      if (tried[ladder[place]]) continue;
      tried[ladder[place]] = true;
      for (const WalkMoves::Move& move : moves_.runsAt(ladder, place, varies, !setup_.isGlance)) {
        tryAnyWorkspace({at, move, states_[at].arrival.weightOrder}, [&](const Arrival& taken) {
          reach(scratch_, taken,
                varies && random_() % 2 == 0 ? moves_.blockOf(taken.move) : moves_.blockAbove(taken.move, setup_.unit));
        });
      }
    }
  }
}

/// With `isOwn`, each run has its own block.
void WalkStep::tryRuns(size_t at, TrialRuns::Block block, bool varies) {
  const WalkStates::State& state = states_[at];
  scratch_ = state.arena;
  const Arena::Chunk held = moves_.trials().takeBlock(scratch_, block.bytes);
  const int64_t heldBefore = scratch_.heldBytes();
  const int64_t freeBytes = scratch_.largestFreeBytes();
  const bool isFull = !setup_.isGlance && scratch_.roomBytes() < moves_.mostLive();
  const size_t mostQuiet = isFull ? kQuietRungsWhenFull : kQuietRungs + (varies ? setup_.effort : 0);
  const size_t keyBesideBlock = states_.keyOf(scratch_, state.blockBytes);
  moves_.trials().endRun(scratch_, held);
  Arrival arrival{
      at, {.shape = moves_.lightestRung(), .block = block}, state.arrival.weightOrder, state.arrival.hasSpareRegion};
  if (isChanged(state.arena)) reach(scratch_, arrival, state.blockBytes);
  // A block that opens a region leads to a state in which the same block leaves the same room to the same runs.
  const size_t situation = llvm::hash_combine(keyBesideBlock, states_.keyOf(scratch_, state.blockBytes), block.isOwn,
                                              state.arrival.hasSpareRegion);
  if (!varies && !triedBesideBlock_.insert(situation).second) return;

  grows_.assign(moves_.rungCount(), std::nullopt);
  for (const std::vector<size_t>& ladder : moves_.ladders()) {
    for (size_t place = 0, quiet = 0; place < ladder.size() && quiet < mostQuiet && holds_; ++place) {
      const size_t rung = ladder[place];
      if (!block.isOwn && moves_.liveBytesOf(rung) <= freeBytes / kSureRoom) break;
      if (!grows_[rung]) {
        grows_[rung] = false;
        for (const WalkMoves::Move& move : moves_.runsAt(ladder, place, varies, !setup_.isGlance)) {
          arrival.move = move;
          arrival.move.block = block.isOwn ? TrialRuns::Block{moves_.blockOf(arrival.move), true} : block;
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
bool WalkStep::isChanged(const Arena& from) const {
  return scratch_.heldBytes() != from.heldBytes() || scratch_.nextRegionBytes() != from.nextRegionBytes() ||
         session_.blockKeepsTag || session_.settings.shrinksAfterRun;
}

/// How many regions a run strands turns on what its workspaces and small tensors split, in more ways than are tried.
/// So one that opened several, which `scratch_` shows, may have opened one more.
bool WalkStep::isInDoubt(const Arrival& arrival) const {
  return setup_.isCautious && moves_.hasLargeWorkspace() &&
         scratch_.regionCount() >= states_[arrival.parent].arena.regionCount() + kRegionsInDoubt;
}

/// A workspace that opens a region may as well open a smaller one, or split it so that no tensor fits in. So the move
/// is tried again with all workspaces cut, with only that one, and with rising ones. `held` finds each run's arena in
/// `scratch_`.
void WalkStep::tryAnyWorkspace(const Arrival& arrival, llvm::function_ref<void(const Arrival&)> held) {
  // Returns the largest workspace that opened a region.
  const auto tryCut = [&](WorkspaceChoice::Cut cut) -> int64_t {
    Arrival taken = arrival;
    taken.move.workspace.cut = cut;
    if (!tryMove(taken)) return 0;
    const int64_t opening = moves_.trials().openingWorkspaceBytes();
    taken.hasSpareRegion = states_[taken.parent].arrival.hasSpareRegion;
    const bool mayStrandMore = !taken.hasSpareRegion && isInDoubt(taken);
    held(taken);
    taken.hasSpareRegion = true;
    if (mayStrandMore && scratch_.openNextRegion()) held(taken);
    return opening;
  };
  const int64_t first = tryCut({});
  for (int64_t opening = first; opening > setup_.unit;) opening = tryCut({0, regionBelow(opening)});
  using enum WorkspaceChoice::Shares;
  const WorkspaceChoice::Shares shares = arrival.move.workspace.shares;
  if (setup_.isGlance || (shares != All && shares != LargestRise)) return;
  for (int64_t bytes = first; bytes > setup_.unit; bytes = regionBelow(bytes)) {
    tryCut({first, regionBelow(bytes)});
    if (moves_.hasLargeWorkspace()) tryCut({0, regionBelow(bytes), /*rises=*/true});
  }
}

}  // namespace memplan
