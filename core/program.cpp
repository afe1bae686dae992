#include "core/program.h"

#include <map>

#include "core/error.h"
#include "core/limits.h"

namespace memplan {
namespace {

std::vector<Expr> indexSizes(const std::vector<Buffer>& buffers, std::vector<uint32_t>& sizeIndex) {
  std::vector<Expr> distinct;
  std::map<std::pair<const ExprNode*, int64_t>, uint32_t> seen;
  for (const Buffer& buffer : buffers) {
    const auto [entry, isNew] =
        seen.try_emplace({buffer.bytes.node(), buffer.bytes.value()}, static_cast<uint32_t>(distinct.size()));
    if (isNew) distinct.push_back(buffer.bytes);
    sizeIndex.push_back(entry->second);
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

void AllocationProgram::useWorkspace(Expr mostBytes) {
  if (mostBytes == 0) return;
  workspaces.push_back({mostBytes, static_cast<uint32_t>(steps.size() - 1), static_cast<uint32_t>(events.size())});
}

int64_t AllocationProgram::weightBytes() const {
  int64_t total = 0;
  for (const int64_t bytes : weights) total = checkedAdd(total, bytes);
  if (total > limits::kBytes) throw Overflow();
  return total;
}

ProgramSizer::ProgramSizer(const AllocationProgram& program)
    : program_(program),
      weightBytes_(program.weightBytes()),
      distinct_(indexSizes(program.buffers, sizeIndex_)),
      evaluator_(distinct_) {}

SizedRun ProgramSizer::at(const Point& point) const {
  std::vector<int64_t> sizes = evaluator_.at(point);
  for (int64_t& size : sizes) {
    if (size > limits::kBytes) throw Overflow();
    size = std::max<int64_t>(size, 0);
  }
  SizedRun run{.point = point, .bufferBytes = std::vector<int64_t>(sizeIndex_.size()), .peakLiveBytes = weightBytes_};
  for (size_t i = 0; i < sizeIndex_.size(); ++i) run.bufferBytes[i] = sizes[sizeIndex_[i]];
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
