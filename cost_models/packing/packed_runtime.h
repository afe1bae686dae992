#pragma once

#include "cost_models/packing/packer.h"
#include "cost_models/runtime.h"

namespace memplan {

struct BlockRules {
  int64_t alignment = 1;     ///< Of each buffer.
  int64_t extraPercent = 0;  ///< An allowance on top of the packed block.
};

/// A runtime that holds its weights, one block with every other buffer at a fixed offset, and beside these each
/// buffer of Buffer::Kind::Direct.
class PackedRuntime : public Runtime {
 public:
  /// Each concurrent run has a block of its own. Throws BadInput for options that such a runtime does not have.
  PackedRuntime(AllocationProgram program, const RuntimeOptions& options, BlockRules rules);

  const ProgramSizer& sizer() const override { return sizer_; }
  Fit fit(const FitQuestion& question) const override;
  std::unique_ptr<Process> start(const ProcessSetup& setup) const override;

  /// Everything but the weights.
  int64_t runBytes(const SizedRun& run) const;

 private:
  AllocationProgram program_;
  ProgramSizer sizer_;
  std::vector<PackItem> lifetimes_;
  BlockRules rules_;
};

}  // namespace memplan
