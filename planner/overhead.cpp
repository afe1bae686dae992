#include "planner/overhead.h"

namespace memplan {

std::string_view nameOf(Basis basis) {
  constexpr std::string_view kNames[] = {"proved", "bounded", "simulated", "estimated", "measured", "given"};
  return kNames[static_cast<size_t>(basis)];
}

Overhead overheadOf(const Runtime& runtime, const Budget& budget, int64_t reservedBytes) {
  const RuntimeFacts& facts = runtime.facts();
  Overhead overhead{.parts = facts.overhead};
  OverheadEstimate& parts = overhead.parts;
  if (budget.givenOverheadBytes) {
    overhead = {*budget.givenOverheadBytes, Basis::Given};
  } else if (facts.usesGpu()) {
    // What this model adds to a context, such as the page rounding of its weights, is in no measurement.
    const int64_t own = parts.contextBytes - parts.processBytes;
    parts.processBytes = budget.measuredContextBytes.value_or(parts.processBytes + budget.extraContextBytes);
    parts.contextBytes = parts.processBytes + own;
    overhead.bytes = parts.contextBytes + parts.workspaceBytes;
    if (budget.measuredContextBytes && parts.workspaceBytes == 0) overhead.basis = Basis::Measured;
  }
  if (budget.sharedPool && facts.usesGpu()) overhead.hostBytes = runtime.program().weightBytes() + facts.pagedBytes;
  overhead.marginBytes = static_cast<int64_t>(
      facts.margin * static_cast<double>(std::max<int64_t>(reservedBytes - facts.certainBytes, 0)));
  overhead.bytes += overhead.hostBytes + overhead.marginBytes;
  return overhead;
}

int64_t capacityOf(const Runtime& runtime, const Budget& budget) {
  if (!budget.bytes) return kInfinity;
  const RuntimeFacts& facts = runtime.facts();
  const int64_t room = std::max<int64_t>(*budget.bytes - overheadOf(runtime, budget).bytes, -1);
  if (facts.margin == 0 || room <= facts.certainBytes) return room;
  return facts.certainBytes + static_cast<int64_t>(static_cast<double>(room - facts.certainBytes) / (1 + facts.margin));
}

}  // namespace memplan
