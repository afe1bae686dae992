#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <random>

#include "core/interval.h"

namespace memplan {

/// How much of its envelope each kernel of one run takes. A freed workspace keeps its stream's tag, and so does not
/// merge with memory that the run has not touched. One that is a little too large for it takes a piece of its own.
struct WorkspaceChoice {
  enum class Shares : uint8_t {
    All,
    Half,
    None,
    Quarters,     ///< Each kernel draws its own.
    LargestRise,  ///< Each of the largest is as large as it can be, and still smaller than the next.
  };
  /// Workspaces of at least `from` bytes are cut to `to`.
  struct Cut {
    int64_t from = kInfinity;
    int64_t to = 0;
    bool rises = false;  ///< They rise from half of `to`, so that none fits in the place of the one before.
  };

  Shares shares = Shares::All;
  Cut cut;

  /// cuDNN mostly takes a copy of input and output, of the input, or nothing.
  static WorkspaceChoice drawn(std::minstd_rand& random);
  /// Turns a run's envelopes, in their order, into its requests.
  void applyTo(llvm::MutableArrayRef<int64_t> workspaces, std::minstd_rand& random) const;
};

/// How many of these are more than half of the largest.
size_t countLargest(llvm::ArrayRef<int64_t> workspaces);

}  // namespace memplan
