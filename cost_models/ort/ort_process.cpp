#include "cost_models/ort/ort_process.h"

#include <llvm/ADT/STLExtras.h>

#include <unordered_map>
#include <utility>

namespace memplan {
namespace {

using Action = ReplayScript::Action;
using Instruction = ReplayScript::Instruction;

/// What the first run with some key left behind.
struct Pattern {
  std::shared_ptr<const RecordedSizes> sizes;
  std::optional<int64_t> blockBytes;  ///< Laid out when the key comes again.
};

/// Serves a run's requests from the arena, and notes which of them made it grow most.
class ArenaMemory {
 public:
  ArenaMemory(Arena& arena, RunOutcome& outcome) : arena_(arena), outcome_(outcome) {}

  [[gnu::always_inline]] Arena::Chunk take(int64_t bytes, Arena::Tag tag, uint32_t step, bool isBlock = false) {
    if (bytes > smallBytes_ && !isBlock) noteStrain(bytes, tag);
    const int64_t before = arena_.heldBytes();
    const Arena::Chunk chunk = arena_.allocate(bytes, tag);
    if (const int64_t growth = arena_.heldBytes() - before; growth > largestGrowth_) {
      largestGrowth_ = growth;
      outcome_.step = step;
      outcome_.requestBytes = bytes;
    }
    return chunk;
  }
  [[gnu::always_inline]] void give(Arena::Chunk chunk, Arena::Tag tag) { arena_.free(chunk, tag); }

 private:
  void noteStrain(int64_t bytes, Arena::Tag tag) {
    const auto available = static_cast<double>(std::max<int64_t>(arena_.mostAvailable(tag), 1));
    outcome_.strain = std::max(outcome_.strain, static_cast<double>(bytes) / available);
    smallBytes_ = std::max(smallBytes_, bytes / 4);
  }

  Arena& arena_;
  RunOutcome& outcome_;
  int64_t smallBytes_ = 0;  ///< Requests far below the run's largest are seldom the ones that fail.
  int64_t largestGrowth_ = 0;
};

/// Serves them from malloc, which keeps nothing.
class UnpooledMemory {
 public:
  UnpooledMemory(int64_t heldBytes, int64_t capacity, RunOutcome& outcome)
      : heldBytes_(heldBytes), capacity_(capacity), outcome_(outcome) {}

  Arena::Chunk take(int64_t bytes, Arena::Tag /*tag*/, uint32_t step, bool /*isBlock*/ = false) {
    if (bytes > capacity_ - heldBytes_) return {};
    heldBytes_ += bytes;
    if (heldBytes_ > outcome_.peakReservedBytes) {
      outcome_.peakReservedBytes = heldBytes_;
      outcome_.step = step;
      outcome_.requestBytes = bytes;
    }
    return {.bytes = bytes};
  }
  void give(Arena::Chunk chunk, Arena::Tag /*tag*/) { heldBytes_ -= chunk.bytes; }

 private:
  int64_t heldBytes_;
  int64_t capacity_;
  RunOutcome& outcome_;
};

class OrtProcess final : public Process {
 public:
  OrtProcess(const SessionModel& model, Arena arena, bool takesWorkspace)
      : model_(model),
        arena_(std::move(arena)),
        streamTag_(model.streamTag()),
        blockTag_(model.blockTag()),
        takesWorkspace_(takesWorkspace),
        chunks_(model.script->slotCount()) {}

  RunOutcome run(const SizedRun& run) override {
    if (model_.concurrency == 1 || !model_.settings.usesArena) return runSizes(run);
    SizedRun spread = run;
    for (int64_t& bytes : llvm::concat<int64_t>(spread.bufferBytes, spread.workspaceBytes))
      bytes *= kInterleavingAllowance;
    RunOutcome outcome = runSizes(spread);
    outcome.requestBytes /= kInterleavingAllowance;
    return outcome;
  }

  std::unique_ptr<Process> clone() const override { return std::make_unique<OrtProcess>(*this); }

  std::vector<int64_t> driverBlocks() const override {
    std::vector<int64_t> blocks = arena_.regionSizes();
    blocks.insert(blocks.begin(), model_.weightsOutside.begin(), model_.weightsOutside.end());
    return blocks;
  }

  const Arena& arena() const { return arena_; }

 private:
  RunOutcome runSizes(const SizedRun& sizes) {
    const std::optional<int64_t> key = model_.patternKey ? std::optional(model_.patternKey(sizes.point)) : std::nullopt;
    const Pattern* pattern = key ? findPattern(*key) : nullptr;
    const RunOutcome outcome = model_.settings.usesArena ? runInArena(sizes, pattern) : runUnpooled(sizes, pattern);
    if (key && pattern == nullptr && !outcome.oom)
      patterns_[*key].sizes = std::make_shared<RecordedSizes>(model_.script->record(sizes.bufferBytes));
    return outcome;
  }

  const Pattern* findPattern(int64_t key) {
    const auto found = patterns_.find(key);
    if (found == patterns_.end()) return nullptr;
    Pattern& pattern = found->second;
    if (!pattern.blockBytes) pattern.blockBytes = model_.script->patternBlockBytes(*pattern.sizes);
    return &pattern;
  }

  RunOutcome runInArena(const SizedRun& sizes, const Pattern* pattern) {
    RunOutcome outcome;
    ArenaMemory memory(arena_, outcome);
    replay(memory, sizes, pattern, outcome);
    outcome.peakReservedBytes = arena_.heldBytes();
    if (outcome.oom) releaseRest(memory, streamTag_);
    if (streamTag_ != Arena::kUntagged) arena_.clearTag(streamTag_);
    if (model_.settings.shrinksAfterRun) arena_.shrink();
    releaseRest(memory, Arena::kUntagged);  // The caller drops its outputs before the next run.
    outcome.reservedBytes = arena_.heldBytes();
    return outcome;
  }

  RunOutcome runUnpooled(const SizedRun& sizes, const Pattern* pattern) {
    RunOutcome outcome{.peakReservedBytes = arena_.heldBytes()};
    UnpooledMemory memory(arena_.heldBytes(), arena_.capacity(), outcome);
    replay(memory, sizes, pattern, outcome);
    releaseRest(memory, Arena::kUntagged);
    // What malloc gives back to the system is its own affair, so the peak stands for what is held.
    outcome.reservedBytes = outcome.peakReservedBytes;
    return outcome;
  }

  template <typename Memory>
  void replay(Memory& memory, const SizedRun& sizes, const Pattern* pattern, RunOutcome& outcome) {
    Arena::Chunk block;
    int64_t directBytes = 0;
    for (const Instruction& instruction : model_.script->instructions()) {
      Arena::Chunk& chunk = chunks_[instruction.slot];
      if (instruction.action == Action::Free) {
        if (chunk) memory.give(std::exchange(chunk, {}), streamTag_);
        continue;
      }
      const bool isWorkspace = instruction.action == Action::UseWorkspace;
      const int64_t bytes = (isWorkspace ? sizes.workspaceBytes : sizes.bufferBytes)[instruction.buffer];
      bool served = true;
      if (isWorkspace) {
        if (!takesWorkspace_ || bytes == 0) continue;
        const Arena::Chunk workspace = memory.take(bytes, streamTag_, instruction.step);
        if (workspace) memory.give(workspace, streamTag_);
        served = static_cast<bool>(workspace);
      } else if (instruction.action == Action::AllocateInPattern || instruction.action == Action::Allocate) {
        const bool hasSlot = block && instruction.action == Action::AllocateInPattern &&
                             (*pattern->sizes)[instruction.sizeClass] == Arena::rounded(bytes);
        if (hasSlot || bytes == 0) continue;
        chunk = memory.take(bytes, streamTag_, instruction.step);
        served = static_cast<bool>(chunk);
      } else if (instruction.action == Action::TakePatternBlock) {
        // Where the block cannot be had, the run carries on without it.
        if (pattern != nullptr && *pattern->blockBytes > 0)
          block = memory.take(*pattern->blockBytes, blockTag_, instruction.step, /*isBlock=*/true);
      } else {
        directBytes += instruction.action == Action::AllocateDirect ? bytes : -bytes;
        served = arena_.growDirectTo(directBytes);
      }
      if (served) continue;
      outcome.oom = true;
      outcome.step = instruction.step;
      outcome.requestBytes = bytes;
      break;
    }
    if (block) memory.give(block, blockTag_);
  }

  template <typename Memory>
  void releaseRest(Memory& memory, Arena::Tag tag) {
    for (Arena::Chunk& chunk : chunks_)
      if (chunk) memory.give(std::exchange(chunk, {}), tag);
  }

  const SessionModel& model_;
  Arena arena_;
  Arena::Tag streamTag_;
  Arena::Tag blockTag_;
  bool takesWorkspace_;
  std::vector<Arena::Chunk> chunks_;  ///< By slot; none is held between runs.
  std::unordered_map<int64_t, Pattern> patterns_;
};

/// The weights, or the pre-sized region, did not fit.
class UnloadedProcess final : public Process {
 public:
  RunOutcome run(const SizedRun& /*run*/) override { return {.oom = true}; }
  std::unique_ptr<Process> clone() const override { return std::make_unique<UnloadedProcess>(); }
};

}  // namespace

std::unique_ptr<Process> startOrtProcess(const SessionModel& model, std::optional<Arena> loaded, bool takesWorkspace) {
  if (!loaded) return std::make_unique<UnloadedProcess>();
  return std::make_unique<OrtProcess>(model, std::move(*loaded), takesWorkspace);
}

const Arena* arenaOf(const Process& process) {
  const auto* own = dynamic_cast<const OrtProcess*>(&process);
  return own != nullptr ? &own->arena() : nullptr;
}

}  // namespace memplan
