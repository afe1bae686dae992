#include "cost_models/ort/fit/trial_runs.h"

#include <set>
#include <utility>

namespace memplan {

TrialRuns::TrialRuns(const OrtRuntime& runtime, std::vector<ReplayScript::Instruction> instructions)
    : session_(runtime.session()),
      streamTag_(session_.streamTag()),
      blockTag_(session_.blockTag()),
      instructions_(std::move(instructions)),
      chunks_(1) {
  using enum ReplayScript::Action;
  for (const ReplayScript::Instruction& instruction : session_.script->instructions())
    if (instruction.action == AllocateDirect) directClasses_.push_back(instruction.sizeClass);
  std::erase_if(instructions_,
                [](const auto& one) { return one.action == AllocateDirect || one.action == FreeDirect; });
  for (const ReplayScript::Instruction& instruction : instructions_)
    chunks_.resize(std::max<size_t>(chunks_.size(), instruction.slot + 1));
}

TrialRuns::Sizes TrialRuns::requestsFor(Sizes sizes) const {
  if (session_.concurrency > 1)
    for (int64_t& bytes : sizes) bytes *= kInterleavingAllowance;
  return sizes;
}

int64_t TrialRuns::directBytes(const Sizes& sizes) const {
  int64_t total = 0;
  for (const uint32_t sizeClass : directClasses_) total = saturatingAdd(total, sizes[sizeClass]);
  return total;
}

int64_t TrialRuns::liveBytes(const Sizes& sizes) const {
  using enum ReplayScript::Action;
  int64_t live = 0;
  int64_t most = 0;
  for (const ReplayScript::Instruction& instruction : instructions_) {
    if (instruction.action == TakePatternBlock) continue;
    const int64_t after = saturatingAdd(live, (instruction.action == Free ? -1 : 1) * sizes[instruction.sizeClass]);
    most = std::max(most, after);
    if (instruction.action != UseWorkspace) live = after;
  }
  return most;
}

std::vector<uint32_t> TrialRuns::usedClasses() const {
  std::set<uint32_t> used;
  for (const ReplayScript::Instruction& instruction : instructions_)
    if (instruction.action != ReplayScript::Action::TakePatternBlock) used.insert(instruction.sizeClass);
  return {used.begin(), used.end()};
}

std::vector<uint32_t> TrialRuns::tensorClassesByFirstUse() const {
  using enum ReplayScript::Action;
  std::set<uint32_t> seen;
  std::vector<uint32_t> classes;
  for (const ReplayScript::Instruction& one : instructions_)
    if ((one.action == Allocate || one.action == AllocateInPattern) && seen.insert(one.sizeClass).second)
      classes.push_back(one.sizeClass);
  return classes;
}

Arena::Chunk TrialRuns::takeBlock(Arena& arena, int64_t bytes) const {
  if (bytes == 0) return {};
  // A run carries on without a block that it cannot have, so refusing one would not be the safe side.
  const int64_t heldBack = arena.holdBack(0);
  Arena::Chunk block = arena.allocate(bytes, blockTag_);
  const int64_t nearlyAll = Arena::surelyAvailable(arena.roomBytes());
  if (!block && heldBack > 0 && nearlyAll > 0 && bytes - heldBack <= arena.roomBytes())
    block = arena.allocate(nearlyAll, blockTag_);
  arena.holdBack(heldBack);
  return block;
}

void TrialRuns::endRun(Arena& arena, Arena::Chunk block) const {
  if (block) arena.free(block, blockTag_);
  if (streamTag_ != Arena::kUntagged) arena.clearTag(streamTag_);
  if (session_.settings.shrinksAfterRun) arena.shrink();
}

bool TrialRuns::run(Arena& arena, const Sizes& sizes, Block block) {
  using enum ReplayScript::Action;
  Arena::Chunk held;
  bool usesSlots = false;
  int64_t highWater = 0;
  openingWorkspaceBytes_ = 0;
  for (const ReplayScript::Instruction& instruction : instructions_) {
    Arena::Chunk& chunk = chunks_[instruction.slot];
    if (instruction.action == Free) {
      if (chunk) arena.free(std::exchange(chunk, {}), streamTag_);
    } else if (instruction.action == TakePatternBlock) {
      held = takeBlock(arena, block.bytes);
      usesSlots = held && block.isOwn;
    } else if (sizes[instruction.sizeClass] > 0 && !(usesSlots && instruction.action == AllocateInPattern)) {
      const int64_t heldBefore = arena.heldBytes();
      chunk = arena.allocate(sizes[instruction.sizeClass], streamTag_);
      if (!chunk) return std::ranges::fill(chunks_, Arena::Chunk()), false;
      highWater = std::max(highWater, chunk.end());
      if (instruction.action != UseWorkspace) continue;
      arena.free(std::exchange(chunk, {}), streamTag_);
      if (arena.heldBytes() > heldBefore)
        openingWorkspaceBytes_ = std::max(openingWorkspaceBytes_, sizes[instruction.sizeClass]);
    }
  }
  highWater_ = highWater;
  endRun(arena, held);
  for (Arena::Chunk& output : chunks_)
    if (output) arena.free(std::exchange(output, {}), Arena::kUntagged);
  return true;
}

}  // namespace memplan
