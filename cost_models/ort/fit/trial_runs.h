#pragma once

#include "cost_models/ort/ort_runtime.h"

namespace memplan {

/// Runs on a bare arena, with none of a process's bookkeeping. A verdict takes many thousands.
class TrialRuns {
 public:
  /// As ProgramSizer::distinctAt gives them.
  using Sizes = std::vector<int64_t>;

  struct Block {
    int64_t bytes = 0;   ///< 0 for none.
    bool isOwn = false;  ///< The run's tensors lie in it. Another shape's block is held beside them.
  };

  explicit TrialRuns(const OrtRuntime& runtime) : TrialRuns(runtime, runtime.session().script->instructions()) {}
  /// With only these of the run's instructions.
  TrialRuns(const OrtRuntime& runtime, std::vector<ReplayScript::Instruction> instructions);

  /// What the arena is asked for at a shape with these sizes.
  Sizes requestsFor(Sizes sizes) const;
  /// The most that such a run takes from the driver past the arena.
  int64_t directBytes(const Sizes& sizes) const;
  int64_t liveBytes(const Sizes& sizes) const;
  std::vector<uint32_t> usedClasses() const;
  std::vector<uint32_t> tensorClassesByFirstUse() const;
  size_t length() const { return instructions_.size(); }

  /// False where a request fails, which leaves the arena in the middle of the run.
  bool run(Arena& arena, const Sizes& sizes, Block block);
  /// The largest workspace that opened a region in the last run; 0 for none.
  int64_t openingWorkspaceBytes() const { return openingWorkspaceBytes_; }
  /// Where the highest chunk of the last run ended.
  int64_t highWater() const { return highWater_; }
  /// Holds a block for a run that asks for nothing else.
  Arena::Chunk takeBlock(Arena& arena, int64_t bytes) const;
  void endRun(Arena& arena, Arena::Chunk block) const;

 private:
  const SessionModel& session_;
  Arena::Tag streamTag_;
  Arena::Tag blockTag_;
  std::vector<ReplayScript::Instruction> instructions_;
  std::vector<uint32_t> directClasses_;
  std::vector<Arena::Chunk> chunks_;  ///< By slot.
  int64_t openingWorkspaceBytes_ = 0;
  int64_t highWater_ = 0;
};

}  // namespace memplan
