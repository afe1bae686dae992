#include "cost_models/ort/replay_script.h"

#include "cost_models/ort/arena.h"

namespace memplan {
namespace {

constexpr size_t kRememberedBlocks = 4096;
constexpr uint32_t kWorkspaceSlot = 0;

/// Places each tensor in the tightest gap between the live ones, as the runtime's pattern planner does.
class PatternLayout {
 public:
  void place(uint32_t slot, int64_t bytes) {
    size_t best = live_.size();
    int64_t bestGap = kInfinity;
    int64_t end = 0;
    for (size_t i = 0; i < live_.size(); ++i) {
      const int64_t gap = live_[i].begin - end;
      if (gap >= bytes && gap < bestGap) {
        best = i;
        bestGap = gap;
      }
      end = live_[i].end;
    }
    if (const int64_t tail = highWater_ - end; tail >= bytes && tail < bestGap) best = live_.size();
    const int64_t begin = best == 0 ? 0 : live_[best - 1].end;
    live_.insert(live_.begin() + best, {begin, saturatingAdd(begin, bytes), slot});
    highWater_ = std::max(highWater_, live_[best].end);
  }

  void remove(uint32_t slot) {
    const auto found = std::find_if(live_.begin(), live_.end(), [slot](const Span& span) { return span.slot == slot; });
    if (found != live_.end()) live_.erase(found);
  }

  int64_t highWater() const { return highWater_; }

 private:
  struct Span {
    int64_t begin;
    int64_t end;
    uint32_t slot;
  };
  std::vector<Span> live_;  ///< By offset.
  int64_t highWater_ = 0;
};

ReplayScript::Action actionOf(const Event& event, Buffer::Kind kind, bool inPattern) {
  using enum ReplayScript::Action;
  if (kind == Buffer::Kind::Direct || kind == Buffer::Kind::Cache) return event.allocates ? AllocateDirect : FreeDirect;
  if (!event.allocates) return Free;
  return inPattern || kind == Buffer::Kind::Activation ? AllocateInPattern : Allocate;
}

}  // namespace

ReplayScript::ReplayScript(const ProgramSizer& sizer, const std::vector<BufferId>& alsoInPattern) {
  const AllocationProgram& program = sizer.program();
  bufferOfClass_.resize(sizer.distinctSizes().size());
  std::vector<uint32_t> slotOf(program.buffers.size());
  std::vector<uint32_t> idleSlots;
  bool inputsAreCopied = false;
  uint32_t workspace = 0;
  const auto addWorkspacesBefore = [&](size_t event) {
    for (; workspace < program.workspaces.size() && program.workspaces[workspace].beforeEvent <= event; ++workspace)
      instructions_.push_back({workspace, sizer.workspaceIndex()[workspace], kWorkspaceSlot,
                               program.workspaces[workspace].step, Action::UseWorkspace});
  };
  for (const Event& event : program.events) {
    addWorkspacesBefore(&event - program.events.data());
    const Buffer::Kind kind = program.buffers[event.buffer].kind;
    if (!inputsAreCopied && kind != Buffer::Kind::Input) {
      inputsAreCopied = true;
      instructions_.push_back({.step = event.step, .action = Action::TakePatternBlock});
    }
    if (event.allocates) {
      if (idleSlots.empty()) idleSlots.push_back(static_cast<uint32_t>(slotCount_++));
      slotOf[event.buffer] = idleSlots.back();
      idleSlots.pop_back();
    } else {
      idleSlots.push_back(slotOf[event.buffer]);
    }
    const uint32_t sizeClass = sizer.sizeIndex()[event.buffer];
    bufferOfClass_[sizeClass] = event.buffer;
    const bool inPattern = std::binary_search(alsoInPattern.begin(), alsoInPattern.end(), event.buffer);
    instructions_.push_back({.buffer = event.buffer,
                             .sizeClass = sizeClass,
                             .slot = slotOf[event.buffer],
                             .step = event.step,
                             .action = actionOf(event, kind, inPattern)});
  }
  addWorkspacesBefore(program.events.size());
}

RecordedSizes ReplayScript::record(const std::vector<int64_t>& bufferBytes) const {
  RecordedSizes sizes(bufferOfClass_.size());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = Arena::rounded(bufferBytes[bufferOfClass_[i]]);
  return sizes;
}

int64_t ReplayScript::patternBlockBytes(const RecordedSizes& sizes) const {
  std::unique_lock lock(blocksMutex_);
  if (const auto known = blocks_.find(sizes); known != blocks_.end()) return known->second;
  lock.unlock();
  const int64_t bytes = layOutPattern(sizes);
  lock.lock();
  if (blocks_.size() >= kRememberedBlocks) blocks_.clear();
  return blocks_[sizes] = bytes;
}

int64_t ReplayScript::layOutPattern(const RecordedSizes& sizes) const {
  PatternLayout layout;
  for (const Instruction& instruction : instructions_) {
    if (instruction.action == Action::Free) layout.remove(instruction.slot);
    if (instruction.action == Action::AllocateInPattern && sizes[instruction.sizeClass] > 0)
      layout.place(instruction.slot, Arena::rounded(sizes[instruction.sizeClass]));
  }
  return std::min(layout.highWater(), kInfinity / 2);  // So that it can still be rounded.
}

}  // namespace memplan
