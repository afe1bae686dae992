#include "cli/report/leak_notes.h"

#include <fmt/core.h>

#include "core/text.h"

namespace memplan {
namespace {

constexpr std::string_view kLeak = "ONNX Runtime 1.23 to 1.28 leak memory as shapes grow";
constexpr std::string_view kLeakCure = "--set enable_mem_pattern=0 or --tuned ends the leak";

std::vector<std::string> notesOnLeak(const ReservedResult& reserved, bool hasBudget) {
  if (reserved.leak) return {leakWarning(reserved)};
  if (reserved.isFilledByDecay && !reserved.fails)
    return {fmt::format("{}, and can fill this device. No order that was tried then failed; {}.", kLeak, kLeakCure)};
  if (reserved.mayGrowOn && !hasBudget)
    return {fmt::format("{}, and can pass this figure in a long life; {}.", kLeak, kLeakCure)};
  return {};
}

}  // namespace

std::string leakWarning(const ReservedResult& reserved) {
  if (!reserved.leak) return "";
  return fmt::format(
      "Not under every version: {}, and {} runs can fill this device even at batch 1. Name yours with "
      "--runtime-version; {}.",
      kLeak, reserved.leak->shapes.size(), kLeakCure);
}

std::vector<std::string> leakNotes(const Plan& plan) {
  if (!plan.runtime) return {};
  std::vector<std::string> notes = notesOnLeak(plan.reserved, plan.budgetBytes.has_value());
  if (plan.maxBatchWithoutDecay) {
    notes.push_back(
        fmt::format("Versions 1.22, 1.29 and 1.30 allow a batch of about {} (--runtime-version); 1.23 to 1.28 leak, "
                    "and set this limit.",
                    withCommas(*plan.maxBatchWithoutDecay)));
  } else if (plan.failure && plan.failure->isLeak(*plan.runtime) && notes.empty()) {
    notes.push_back(fmt::format("{}, which sets this limit; {}.", kLeak, kLeakCure));
  }
  return notes;
}

std::vector<std::string> leakNotes(const BucketPlan& plan) {
  const BucketSettings& settings = plan.configured;
  std::vector<std::string> notes = notesOnLeak(settings.together.reserved, plan.budgetBytes.has_value());
  if (notes.empty() && settings.together.limitIsLeak)
    notes.push_back(fmt::format(
        "{}, which sets these batches; other versions may allow more (--runtime-version), and {}.", kLeak, kLeakCure));
  return notes;
}

}  // namespace memplan
