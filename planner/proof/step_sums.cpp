#include "planner/proof/step_sums.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

void mergeChanges(StepSums::Changes& changes) {
  llvm::sort(changes, [](const auto& a, const auto& b) { return a.size < b.size; });
  size_t kept = 0;
  for (const StepSums::Change change : changes) {
    if (kept > 0 && changes[kept - 1].size == change.size) {
      changes[kept - 1].count += change.count;
    } else {
      changes[kept++] = change;
    }
  }
  changes.resize(kept);
  llvm::erase_if(changes, [](const auto& change) { return change.count == 0; });
}

}  // namespace

StepSums::StepSums(const AllocationProgram& program, const ProgramSizer& sizer) : weightBytes_(program.weightBytes()) {
  Changes pending;
  for (size_t i = 0; i < program.events.size(); ++i) {
    const Event& event = program.events[i];
    pending.push_back({sizer.sizeIndex()[event.buffer], event.allocates ? 1 : -1});
    if (event.allocates && (i + 1 == program.events.size() || !program.events[i + 1].allocates)) addStep(pending);
  }
}

/// A step that holds no more of any size than the one before cannot be the peak, and is left out.
void StepSums::addStep(Changes& pending) {
  mergeChanges(pending);
  if (llvm::none_of(pending, [](const Change& change) { return change.count > 0; })) return;
  steps_.push_back(std::move(pending));
  pending.clear();
}

StepSums StepSums::filter(llvm::function_ref<bool(size_t)> keep) const {
  StepSums kept(weightBytes_);
  Changes pending;
  for (size_t i = 0; i < steps_.size(); ++i) {
    llvm::append_range(pending, steps_[i]);
    if (keep(i)) kept.addStep(pending);
  }
  return kept;
}

std::vector<int64_t> StepSums::totals(llvm::ArrayRef<int64_t> sizes) const {
  std::vector<int64_t> result;
  result.reserve(steps_.size());
  __int128 live = weightBytes_;
  for (const Changes& changes : steps_) {
    for (const Change change : changes) live += static_cast<__int128>(sizes[change.size]) * change.count;
    result.push_back(saturate(live));
  }
  return result;
}

int64_t StepSums::peak(llvm::ArrayRef<int64_t> sizes) const {
  int64_t most = weightBytes_;
  for (const int64_t total : totals(sizes)) most = std::max(most, total);
  return most;
}

}  // namespace memplan
