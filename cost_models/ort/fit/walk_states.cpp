#include "cost_models/ort/fit/walk_states.h"

#include <llvm/ADT/Hashing.h>

namespace memplan {

size_t WalkStates::keyOf(const Arena& arena, std::optional<int64_t> blockBytes) const {
  // A sum, so that the order of the regions does not count.
  size_t regions = 0;
  arena.forEachFree([&](int64_t bytes, Arena::Tag tag) {
    if (bytes >= unit_)
      regions += llvm::hash_value(std::min(bytes, ampleBytes_) / unit_ * (tag == Arena::kUntagged ? 1 : -1));
  });
  const int64_t block = blockBytes.value_or(0);
  const std::array<int64_t, 5> parts = {static_cast<int64_t>(regions), arena.heldBytes() / unit_,
                                        std::min(arena.nextRegionBytes(), arena.roomBytes()) / unit_,
                                        blockBytes ? block / unit_ : -1, block < unit_ ? 0 : regionFor(block)};
  return llvm::hash_combine_range(parts.begin(), parts.end());
}

int64_t WalkStates::spareBytesOf(const Arena& arena) const {
  int64_t spare = -arena.heldBytes();
  arena.forEachFree([&](int64_t bytes, Arena::Tag) { spare += bytes >= unit_ ? bytes : 0; });
  return spare;
}

void WalkStates::reach(const Arena& arena, const Arrival& arrival, std::optional<int64_t> blockBytes) {
  const auto [entry, isFirst] = classOfKey_.try_emplace(keyOf(arena, blockBytes), classes_.size());
  if (isFirst) {
    new_.emplace(-saturatingAdd(arena.roomBytes(), arena.largestFreeBytes()), classes_.size());
    classes_.emplace_back();
  }
  StateClass& met = classes_[entry->second];
  const bool standsIn =
      isFirst || (variesStandIns_ ? random_() % ++met.meetings == 0
                                  : met.isNew && spareBytesOf(arena) < spareBytesOf(states_[met.state].arena));
  if (!standsIn) return;
  met.state = states_.size();
  states_.push_back({arena, arrival, blockBytes});
}

size_t WalkStates::takeStandInOf(size_t stateClass) {
  classes_[stateClass].meetings = 0;
  classes_[stateClass].isNew = false;
  return standInOf(stateClass);
}

size_t WalkStates::takeNewClass() {
  const size_t next = new_.top().second;
  new_.pop();
  return next;
}

std::vector<WalkMoves::Move> WalkStates::wayTo(Arrival arrival) const {
  std::vector<WalkMoves::Move> way;
  for (; arrival.parent != kNoState; arrival = states_[arrival.parent].arrival) way.push_back(arrival.move);
  std::ranges::reverse(way);
  return way;
}

}  // namespace memplan
