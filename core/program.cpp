#include "core/program.h"

#include <llvm/ADT/DenseMap.h>

#include "core/error.h"
#include "core/limits.h"

namespace memplan {
namespace {

/// Returns `distinct` with the items' own distinct sizes after it.
template <typename Item>
std::vector<Expr> indexSizes(std::vector<Expr> distinct, const std::vector<Item>& items, Expr Item::*size,
                             std::vector<uint32_t>& index) {
  llvm::DenseMap<std::pair<const ExprNode*, int64_t>, uint32_t> seen;
  for (const Item& item : items) {
    const Expr bytes = item.*size;
    const auto [entry, isNew] = seen.try_emplace({bytes.node(), bytes.value()}, static_cast<uint32_t>(distinct.size()));
    if (isNew) distinct.push_back(bytes);
    index.push_back(entry->second);
  }
  return distinct;
}

}  // namespace

void AllocationProgram::beginStep(std::string name, std::string op) {
  steps.push_back({std::move(name), std::move(op)});
}

BufferId AllocationProgram::allocate(Buffer buffer) {
  const auto id = static_cast<BufferId>(buffers.size());
  buffers.push_back(std::move(buffer));
  events.push_back({.allocates = true, .buffer = id, .step = static_cast<uint32_t>(steps.size() - 1)});
  return id;
}

void AllocationProgram::free(BufferId buffer) {
  events.push_back({.allocates = false, .buffer = buffer, .step = static_cast<uint32_t>(steps.size() - 1)});
}

void AllocationProgram::useWorkspace(Expr mostBytes, bool isOptional) {
  if (mostBytes == 0) return;
  workspaces.push_back(
      {mostBytes, static_cast<uint32_t>(steps.size() - 1), static_cast<uint32_t>(events.size()), isOptional});
}

int64_t AllocationProgram::weightBytes() const {
  int64_t total = 0;
  for (const int64_t bytes : weights) total = checkedAdd(total, bytes);
  if (total > limits::kBytes) throw Overflow();
  return total;
}

std::optional<WorkspacePeak> findWorkspacePeak(const AllocationProgram& program, const SizedRun& run) {
  std::optional<WorkspacePeak> peak;
  int64_t live = program.weightBytes();
  int64_t most = 0;
  for (size_t w = 0, e = 0; w < program.workspaces.size(); ++w) {
    for (; e < program.workspaces[w].beforeEvent; ++e)
      live += (program.events[e].allocates ? 1 : -1) * run.bufferBytes[program.events[e].buffer];
    if (run.workspaceBytes[w] == 0 || live + run.workspaceBytes[w] <= most) continue;
    most = live + run.workspaceBytes[w];
    peak = {program.workspaces[w].step, run.workspaceBytes[w], std::max<int64_t>(most - run.peakLiveBytes, 0)};
  }
  return peak;
}

ProgramSizer::ProgramSizer(const AllocationProgram& program)
    : program_(program),
      weightBytes_(program.weightBytes()),
      distinct_(indexSizes({}, program.buffers, &Buffer::bytes, sizeIndex_)),
      withWorkspaces_(indexSizes(distinct_, program.workspaces, &Workspace::mostBytes, workspaceIndex_)),
      evaluator_(withWorkspaces_) {}

std::vector<int64_t> ProgramSizer::distinctAt(const Point& point) const {
  std::vector<int64_t> sizes = evaluator_.at(point);
  for (int64_t& size : sizes) {
    if (size > limits::kBytes) throw Overflow();
    size = std::max<int64_t>(size, 0);
  }
  return sizes;
}

std::vector<Expr> ProgramSizer::formulasOf(llvm::ArrayRef<uint32_t> places) const {
  std::vector<Expr> formulas;
  for (const uint32_t place : places) formulas.push_back(withWorkspaces_[place]);
  return formulas;
}

SizedRun ProgramSizer::at(const Point& point) const {
  const std::vector<int64_t> sizes = distinctAt(point);
  SizedRun run{.point = point, .bufferBytes = std::vector<int64_t>(sizeIndex_.size()), .peakLiveBytes = weightBytes_};
  for (size_t i = 0; i < sizeIndex_.size(); ++i) run.bufferBytes[i] = sizes[sizeIndex_[i]];
  for (const uint32_t index : workspaceIndex_) run.workspaceBytes.push_back(sizes[index]);
  int64_t live = weightBytes_;
  for (size_t i = 0; i < program_.events.size(); ++i) {
    const Event& event = program_.events[i];
    live += event.allocates ? run.bufferBytes[event.buffer] : -run.bufferBytes[event.buffer];
    if (live <= run.peakLiveBytes) continue;
    if (live > limits::kBytes) throw Overflow();
    run.peakLiveBytes = live;
    run.peakEvent = i;
  }
  return run;
}

}  // namespace memplan
