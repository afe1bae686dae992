#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "core/program.h"

namespace memplan {

/// The live bytes at chosen events of a program, each as a change from the one before.
class StepSums {
 public:
  struct Change {
    uint32_t size;  ///< Its place in ProgramSizer::distinctSizes.
    int64_t count;
  };
  using Changes = std::vector<Change>;

  /// The events at which the peak can fall: each last allocation before a free.
  StepSums(const AllocationProgram& program, const ProgramSizer& sizer);

  /// Those steps whose place in `steps()` passes `keep`.
  StepSums filter(llvm::function_ref<bool(size_t)> keep) const;

  const std::vector<Changes>& steps() const { return steps_; }
  int64_t weightBytes() const { return weightBytes_; }
  /// The live bytes at each step, weights included. They saturate.
  std::vector<int64_t> totals(llvm::ArrayRef<int64_t> sizes) const;
  int64_t peak(llvm::ArrayRef<int64_t> sizes) const;

 private:
  explicit StepSums(int64_t weightBytes) : weightBytes_(weightBytes) {}
  void addStep(Changes& pending);

  int64_t weightBytes_;
  std::vector<Changes> steps_;
};

}  // namespace memplan
