#pragma once

#include "cost_models/runtime.h"
#include "cost_models/torch/allocator/caching_allocator.h"
#include "cost_models/torch/run_builder.h"

namespace memplan {

class TorchProcess final : public Process {
 public:
  /// Its kernels take the most workspace that they can, or none.
  TorchProcess(const TorchProgram& built, bool trains, CachingAllocator allocator, bool takesWorkspace = true);

  RunOutcome run(const SizedRun& run) override;
  std::unique_ptr<Process> clone() const override { return std::make_unique<TorchProcess>(*this); }
  std::vector<int64_t> driverBlocks() const override { return allocator_.segmentSizes(); }

  /// One iteration, even where it is the first of a training job.
  void iterate(const SizedRun& run, RunOutcome& outcome);
  CachingAllocator& allocator() { return allocator_; }

 private:
  void useWorkspace(const Workspace& workspace, int64_t bytes, RunOutcome& outcome);
  CachingAllocator::BlockId request(int64_t bytes, uint32_t step, RunOutcome& outcome);

  const TorchProgram& built_;
  bool trains_;
  bool takesWorkspace_;
  CachingAllocator allocator_;
  std::vector<CachingAllocator::BlockId> blocks_;
  size_t madeLasting_ = 0;
  bool isLoaded_ = true;
};

}  // namespace memplan
