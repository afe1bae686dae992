#include "cost_models/torch/run_builder.h"

#include <algorithm>
#include <utility>

#include "core/byte_size.h"

namespace memplan {

RunBuilder::RunBuilder(WorkspaceTarget workspace) : workspace_(std::move(workspace)) {
  workspace_.heuristic = CudnnHeuristic::A;
}

void RunBuilder::beginStep(TorchPhase phase, std::string name, std::string op) {
  built_.program.beginStep(std::move(name), std::move(op));
  built_.phases.resize(built_.program.steps.size(), phase);
}

RunBuilder::Storage RunBuilder::hold(BufferId id) {
  return {new Held{built_.program.buffers[id], id}, [this](const Held* gone) {
            built_.program.free(gone->id);
            delete gone;
          }};
}

RunBuilder::Storage RunBuilder::allocate(Buffer buffer) { return hold(built_.program.allocate(std::move(buffer))); }

void RunBuilder::allocateLasting(int64_t bytes, std::string name, Buffer::Kind kind) {
  if (bytes == 0) return;
  built_.lasting.push_back({static_cast<BufferId>(built_.program.buffers.size()), built_.program.events.size()});
  built_.program.buffers.push_back({bytes, kind, std::move(name)});
}

RunBuilder::Storage RunBuilder::allocateFromEarlier(Buffer buffer) {
  earlier_.push_back(built_.program.buffers.size());
  built_.program.buffers.push_back(std::move(buffer));
  return hold(earlier_.back());
}

void RunBuilder::useBlas() {
  constexpr int64_t kBlasWorkspaceBytes = 8'519'680;
  constexpr int kHopper = 90;
  const bool isNew = std::ranges::any_of(workspace_.capabilities, [](int card) { return card >= kHopper; });
  const bool isBackward = built_.phases.back() == TorchPhase::Backward;
  if (std::exchange(hasBlas_[isBackward ? 1 : 0], true)) return;
  allocateLasting(isNew ? 32 * kMiB : kBlasWorkspaceBytes, "cuBLAS workspace");
  if (!isBackward) allocateLasting(kMiB, "cuBLASLt workspace");
}

void RunBuilder::useCudnn(const CudnnLayer& layer, CudnnPass pass, Expr guard) {
  // Where a convolution's workspace cannot be had, PyTorch goes on down cuDNN's list of engines, to one that needs
  // none.
  built_.program.useWorkspace(mostWorkspaceBytes(layer, pass, workspace_) * guard,
                              /*isOptional=*/std::holds_alternative<Convolution>(layer));
}

TorchProgram RunBuilder::finish() && {
  std::vector<Event> first;
  for (TorchProgram::Lasting& lasting : built_.lasting) {
    first.push_back({.buffer = lasting.buffer});
    lasting.firstUse += built_.lasting.size() + earlier_.size();
  }
  for (const BufferId buffer : earlier_) first.push_back({.buffer = buffer});
  for (Workspace& workspace : built_.program.workspaces) workspace.beforeEvent += first.size();
  built_.program.events.insert(built_.program.events.begin(), first.begin(), first.end());
  return std::move(built_);
}

}  // namespace memplan
