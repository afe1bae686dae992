#include "cost_models/ort/fit/workspace_choice.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

/// Rising workspaces differ by one part in this many, which no rounding of the arena's undoes.
constexpr int64_t kRises = 64;

int64_t halfOfLargest(llvm::ArrayRef<int64_t> workspaces) {
  return workspaces.empty() ? 0 : std::ranges::max(workspaces) / 2;
}

void makeLargestRise(llvm::MutableArrayRef<int64_t> workspaces) {
  const int64_t half = halfOfLargest(workspaces);
  int64_t next = kInfinity;
  for (int64_t& bytes : llvm::reverse(workspaces))
    if (bytes > half) next = bytes = std::min(bytes, next - next / kRises);
}

void applyCut(llvm::MutableArrayRef<int64_t> workspaces, const WorkspaceChoice::Cut& cut) {
  int64_t most = cut.rises ? cut.to / 2 + cut.to / kRises : cut.to;
  for (int64_t& bytes : workspaces) {
    if (bytes < cut.from || bytes <= most) continue;
    bytes = most;
    if (cut.rises) most = std::min(most + cut.to / kRises, cut.to);
  }
}

}  // namespace

WorkspaceChoice WorkspaceChoice::drawn(std::minstd_rand& random) {
  using enum Shares;
  constexpr Shares kDrawn[] = {All, Half, None, Quarters, Quarters};
  return {kDrawn[random() % std::size(kDrawn)]};
}

void WorkspaceChoice::applyTo(llvm::MutableArrayRef<int64_t> workspaces, std::minstd_rand& random) const {
  constexpr int64_t kQuarters = 4;
  for (int64_t& bytes : workspaces) {
    if (shares == Shares::Half) bytes /= 2;
    if (shares == Shares::None) bytes = 0;
    if (shares == Shares::Quarters) bytes = bytes / kQuarters * static_cast<int64_t>(random() % (kQuarters + 1));
  }
  if (cut.from != kInfinity) applyCut(workspaces, cut);
  if (shares == Shares::LargestRise) makeLargestRise(workspaces);
}

size_t countLargest(llvm::ArrayRef<int64_t> workspaces) {
  return llvm::count_if(workspaces, [half = halfOfLargest(workspaces)](int64_t bytes) { return bytes > half; });
}

}  // namespace memplan
