// From the facts of a log to its diagnosis: the first failure in full, and the others in a line each.
#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/byte_size.h"
#include "measure/diagnose/causes.h"
#include "measure/diagnose/failure_judge.h"

namespace memplan {
namespace {

Diagnosis diagnoseSummary(const Figures& table) {
  const int64_t allocated = *table(Quantity::Allocated);
  const int64_t reserved = *table(Quantity::Reserved);
  const int64_t stranded = table(Quantity::Unallocated).value_or(0);
  const bool hasFailed = table(Quantity::EarlierFailures) > 0;
  Diagnosis diagnosis{.source = "PyTorch's memory_summary()",
                      .device = table(Quantity::Device),
                      .peakAllocatedBytes = allocated,
                      .peakReservedBytes = reserved};
  if (stranded >= std::max(64 * kMiB, reserved / 3)) {
    diagnosis.findings.push_back({Cause::Fragmentation, fmt::format("{} of {} lies in gaps between live tensors",
                                                                    formatBytes(stranded), formatBytes(reserved))});
    diagnosis.fixes.push_back({"expandable_segments:True"});
  } else if (!hasFailed && hasLargeGap(allocated, reserved)) {
    diagnosis.findings.push_back(explainCache(allocated, reserved));
  } else {
    diagnosis.findings.push_back({Cause::None, hasFailed
                                                   ? "memory ran out, but neither cache nor fragmentation explains it"
                                                   : "reserved memory is close to what tensors take"});
  }
  diagnosis.doubts.push_back(fmt::format("A summary shows neither a leak nor one large tensor; {}.", kRecordSnapshot));
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> diagnoseLog(const LogFacts& facts, const DiagnosisHints& hints) {
  constexpr size_t kListed = 10;
  const bool hasError = !facts.failures.empty() && facts.failures.front().failure.outcome != Outcome::Survived;
  if (facts.summary && !hasError) return diagnoseSummary(*facts.summary);
  if (facts.failures.empty()) return std::nullopt;

  Diagnosis diagnosis = judgeFailure(facts.failures.front().failure, hints);
  diagnosis.failures.assign(facts.failures.begin(), facts.failures.begin() + std::min(facts.failures.size(), kListed));
  diagnosis.unlistedFailures = facts.unlisted;
  for (size_t i = kListed; i < facts.failures.size(); ++i) diagnosis.unlistedFailures += facts.failures[i].times;

  const std::string& firstProcess = diagnosis.failures.front().failure.process;
  const bool namesProcesses =
      llvm::any_of(diagnosis.failures, [&](const auto& entry) { return entry.failure.process != firstProcess; });
  if (namesProcesses) diagnosis.findings.front().process = firstProcess;
  for (const LogFacts::Entry& later : llvm::drop_begin(diagnosis.failures)) {
    diagnosis.findings.push_back(judgeFailure(later.failure, {hints.capacityBytes}).findings.front());
    if (namesProcesses) diagnosis.findings.back().process = later.failure.process;
  }
  return diagnosis;
}

}  // namespace memplan
