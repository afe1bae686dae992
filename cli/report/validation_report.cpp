#include "cli/report/validation_report.h"

#include <fmt/core.h>

#include "cli/report/model_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string_view resultName(CheckedRun::Verdict verdict) {
  constexpr std::string_view kNames[] = {"within_plan", "over_plan", "out_of_memory", "crashed", "error"};
  return kNames[static_cast<size_t>(verdict)];
}

std::string describeResult(const CheckedRun& run) {
  switch (run.verdict) {
    case CheckedRun::Verdict::WithinPlan:
      return "";
    case CheckedRun::Verdict::OverPlan:
      return "over the plan's " + formatBytes(run.allowedBytes);
    case CheckedRun::Verdict::OutOfMemory:
      return run.predictedToFail ? "out of memory, as predicted" : "out of memory";
    default:
      return fmt::format("{}: {}", resultName(run.verdict), shortName(run.error, 160));
  }
}

std::string nameOfRun(const Domain& domain, const CheckedRun& run) {
  return run.point.empty() ? "the run" : "the run at " + domain.format(run.point);
}

const CheckedRun* firstRunWhere(const Validation& validation, llvm::function_ref<bool(CheckedRun::Verdict)> test) {
  for (const std::vector<CheckedRun>& runs : validation.runs)
    for (const CheckedRun& run : runs)
      if (test(run.verdict)) return &run;
  return nullptr;
}

bool isError(CheckedRun::Verdict verdict) { return verdict == CheckedRun::Verdict::Error; }
bool breaksPlan(CheckedRun::Verdict verdict) { return verdict != CheckedRun::Verdict::WithinPlan && !isError(verdict); }

}  // namespace

Verdict ValidationReport::verdict() const {
  if (firstRunWhere(validation, breaksPlan) != nullptr) return Verdict::DoesNotFit;
  return firstRunWhere(validation, isError) != nullptr ? Verdict::Undecided : planned;
}

std::string ValidationReport::headline(bool colour) const {
  if (const CheckedRun* run = firstRunWhere(validation, breaksPlan)) {
    return fmt::format("{}: {} ended {}.", styled("Does not fit", Tone::Bad, colour), nameOfRun(domain, *run),
                       describeResult(*run));
  }
  if (const CheckedRun* run = firstRunWhere(validation, isError)) {
    return fmt::format("{}: {} failed for a reason other than memory: {}", styled("Undecided", Tone::Doubtful, colour),
                       nameOfRun(domain, *run), printable(run->error));
  }
  if (planned != Verdict::Fits)
    return styled("Not confirmed", Tone::Bad, colour) + ": these runs held, but the plan does not say that it fits.";
  return styled("Confirmed", Tone::Good, colour) + ": every run stayed within the plan.";
}

std::string ValidationReport::text(bool colour) const {
  std::vector<std::vector<std::string>> rows = {{"", "shape", "predicted", "measured", "process", ""}};
  for (size_t s = 0; s < validation.runs.size(); ++s) {
    for (const CheckedRun& run : validation.runs[s]) {
      const std::string low = formatBytes(run.predictedLowBytes);
      const std::string high = formatBytes(run.predictedBytes);
      rows.push_back({&run == validation.runs[s].data() ? request.sequences[s].title : "", domain.format(run.point),
                      low == high ? high : low + " to " + high, formatBytes(run.measuredBytes),
                      formatBytes(run.deviceBytes), describeResult(run)});
    }
  }
  const std::string with = request.replay      ? "the plan's allocations, replayed"
                           : request.runModule ? "PyTorch"
                                               : "ONNX Runtime " + machine.ortVersion;
  return headline(colour) + "\n\n" + labelled("Device", {printable(machine.device) + "; " + with}) +
         labelled("Notes", validation.notes) + "\n" + formatTable(rows, "llrrrl", "") +
         "Predicted and measured are what the allocator holds. The process's figure includes the overhead.\n";
}

void ValidationReport::write(JsonWriter& json) const {
  json.field("verdict", nameOf(verdict()));
  if (verdict() == Verdict::Undecided) json.field("reason", headline(false));
  json.field("plan_verdict", nameOf(planned)).field("device", machine.device);
  json.field("onnxruntime", request.replay || request.runModule ? std::nullopt : std::optional(machine.ortVersion));
  json.array("runs", [&] {
    for (size_t s = 0; s < validation.runs.size(); ++s) {
      for (const CheckedRun& run : validation.runs[s]) {
        json.object([&] {
          json.field("sequence", request.sequences[s].title);
          writePoint(json, "dims", domain, run.point);
          json.field("predicted_bytes", run.predictedBytes).field("predicted_low_bytes", run.predictedLowBytes);
          json.field("measured_bytes", run.measuredBytes).field("process_bytes", run.deviceBytes);
          json.field("allowed_bytes", run.allowedBytes).field("result", resultName(run.verdict));
          json.field("error", run.error.empty() ? std::nullopt : std::optional(run.error));
        });
      }
    }
  });
  json.field("notes", validation.notes);
}

}  // namespace memplan
