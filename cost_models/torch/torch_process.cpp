#include "cost_models/torch/torch_process.h"

#include <utility>

namespace memplan {

TorchProcess::TorchProcess(const TorchProgram& built, bool trains, CachingAllocator allocator, bool takesWorkspace)
    : built_(built),
      trains_(trains),
      takesWorkspace_(takesWorkspace),
      allocator_(std::move(allocator)),
      blocks_(built.program.buffers.size()) {
  for (const int64_t bytes : built.program.weights)
    isLoaded_ = isLoaded_ && (bytes == 0 || allocator_.allocate(bytes) != CachingAllocator::kNoBlock);
}

RunOutcome TorchProcess::run(const SizedRun& run) {
  RunOutcome outcome{.oom = !isLoaded_};
  allocator_.resetPeaks();
  // The first step of a training job has no optimizer state yet, so the second is the one that counts.
  if (!outcome.oom && trains_ && madeLasting_ == 0) iterate(run, outcome);
  if (!outcome.oom) iterate(run, outcome);
  outcome.reservedBytes = allocator_.reservedBytes();
  outcome.peakReservedBytes = allocator_.peakReservedBytes();
  return outcome;
}

void TorchProcess::iterate(const SizedRun& run, RunOutcome& outcome) {
  const std::vector<TorchProgram::Lasting>& lasting = built_.lasting;
  const std::vector<Event>& events = built_.program.events;
  const std::vector<Workspace>& workspaces = built_.program.workspaces;
  size_t workspace = takesWorkspace_ ? 0 : workspaces.size();
  for (size_t e = lasting.size(); e < events.size(); ++e) {
    const Event& event = events[e];
    while (madeLasting_ < lasting.size() && lasting[madeLasting_].firstUse <= e && !outcome.oom) {
      if (const int64_t bytes = run.bufferBytes[lasting[madeLasting_].buffer]) request(bytes, event.step, outcome);
      madeLasting_ += outcome.oom ? 0 : 1;
    }
    for (; workspace < workspaces.size() && workspaces[workspace].beforeEvent <= e; ++workspace) {
      if (!outcome.oom && run.workspaceBytes[workspace] > 0)
        useWorkspace(workspaces[workspace], run.workspaceBytes[workspace], outcome);
    }
    if (!event.allocates) {
      allocator_.free(std::exchange(blocks_[event.buffer], CachingAllocator::kNoBlock));
    } else if (!outcome.oom && run.bufferBytes[event.buffer] > 0) {
      blocks_[event.buffer] = request(run.bufferBytes[event.buffer], event.step, outcome);
    }
  }
}

void TorchProcess::useWorkspace(const Workspace& workspace, int64_t bytes, RunOutcome& outcome) {
  if (workspace.isOptional) return allocator_.borrow(bytes);
  allocator_.free(request(bytes, workspace.step, outcome));
}

CachingAllocator::BlockId TorchProcess::request(int64_t bytes, uint32_t step, RunOutcome& outcome) {
  const int64_t taken = allocator_.takenBytes();
  const CachingAllocator::BlockId block = allocator_.allocate(bytes);
  outcome.oom = block == CachingAllocator::kNoBlock;
  if (outcome.oom || (allocator_.takenBytes() > taken && bytes > outcome.requestBytes)) {
    outcome.step = step;
    outcome.requestBytes = bytes;
  }
  return block;
}

}  // namespace memplan
