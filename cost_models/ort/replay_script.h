#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "core/program.h"

namespace memplan {

/// The sizes that the first run with some key recorded: one for each of the program's distinct sizes.
using RecordedSizes = std::vector<int64_t>;

/// An allocation program in the flat form that the replay loop reads, and the layout of its memory patterns.
class ReplayScript {
 public:
  enum class Action : uint8_t {
    Allocate,
    AllocateInPattern,  ///< A memory pattern has a slot for this buffer.
    Free,
    AllocateDirect,
    FreeDirect,
    TakePatternBlock,
    UseWorkspace,  ///< Its `buffer` is a place among the workspaces.
  };
  struct Instruction {
    BufferId buffer = 0;
    uint32_t sizeClass = 0;  ///< Its place in ProgramSizer::distinctAt.
    uint32_t slot = 0;       ///< Shared by buffers that are never alive together.
    uint32_t step = 0;
    Action action = Action::Allocate;
  };

  /// Patterns cover the activations and `alsoInPattern`.
  explicit ReplayScript(const ProgramSizer& sizer, const std::vector<BufferId>& alsoInPattern = {});

  const std::vector<Instruction>& instructions() const { return instructions_; }
  size_t slotCount() const { return slotCount_; }

  RecordedSizes record(const std::vector<int64_t>& bufferBytes) const;
  /// The size of the one block that holds the pattern. Remembered, as verdicts meet the same shapes again and again.
  int64_t patternBlockBytes(const RecordedSizes& sizes) const;

 private:
  int64_t layOutPattern(const RecordedSizes& sizes) const;

  std::vector<Instruction> instructions_;
  size_t slotCount_ = 1;  ///< The first is for workspaces.
  std::vector<BufferId> bufferOfClass_;
  mutable std::mutex blocksMutex_;
  mutable std::map<RecordedSizes, int64_t> blocks_;
};

}  // namespace memplan
