// The log of memplan.torch.watch: JSON Lines, whose keys docs/formats.md lists.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "measure/diagnose/causes.h"

namespace memplan {
namespace {

constexpr std::string_view kWatchFormat = "\"memplan-watch\"";

struct WatchedStep {
  std::string shapes;
  StepLevels levels;
  int64_t reservedBytes = 0;
  int64_t batchBytes = 0;
  double waitSeconds = 0;  ///< While the GPU had nothing to do.
  double computeSeconds = 0;
  bool startsEpoch = false;
};

struct WatchLog {
  LoaderFacts loader;
  std::optional<int64_t> capacityBytes;
  std::vector<WatchedStep> steps;
  bool hasGpu = false;
  bool hasFailed = false;
};

std::optional<double> watchedNumber(const nlohmann::json& line, const char* key) {
  const auto found = line.find(key);
  if (found == line.end() || !found->is_number()) return std::nullopt;
  return std::clamp(found->get<double>(), 0.0, static_cast<double>(limits::kSnapshotBlockBytes));
}

std::optional<int64_t> watchedCount(const nlohmann::json& line, const char* key) {
  const std::optional<double> number = watchedNumber(line, key);
  return number ? std::optional(static_cast<int64_t>(*number)) : std::nullopt;
}

void readWatchLine(const nlohmann::json& line, WatchLog& log) {
  const auto count = [&](const char* key) { return watchedCount(line, key); };
  if (line.contains("format")) {
    if (count("version") != 1) throw BadInput("is a watch log of another version; upgrade memplan");
    // A job that is started again adds to its log, and the last start counts.
    log = {.loader = {.workers = count("workers"),
                      .cores = count("cores"),
                      .prefetch = count("prefetch"),
                      .batches = count("batches"),
                      .ramBytes = count("ram"),
                      .pinsMemory = count("pinned") > 0}};
    if (log.loader.cores == 0) log.loader.cores.reset();
    return;
  }
  if (count("capacity")) log.capacityBytes = count("capacity");
  log.hasFailed = log.hasFailed || count("failures") > 0;
  if (!line.contains("step")) return;
  log.hasGpu = log.hasGpu || count("reserved") > 0;
  const auto shapes = line.find("shapes");
  const double wait = watchedNumber(line, "wait").value_or(0);
  const bool wasBusy = count("busy") > 0;
  log.steps.push_back({shapes != line.end() && shapes->is_string() ? shapes->get<std::string>() : "",
                       {count("allocated").value_or(0), count("peak").value_or(0)},
                       count("reserved").value_or(0),
                       count("bytes").value_or(0),
                       wasBusy ? 0 : wait,
                       watchedNumber(line, "compute").value_or(0) + (wasBusy ? wait : 0),
                       count("first") > 0});
}

WatchLog parseWatchLog(std::string_view text) {
  WatchLog log;
  const std::vector<std::string_view> lines = split(trim(text), text.find('\n') != text.npos ? '\n' : '\r');
  for (size_t i = 0; i < lines.size(); ++i) {
    std::string_view line = lines[i];
    while (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (trim(line).empty()) continue;
    const nlohmann::json json = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    // A kill may cut the last line of a job.
    const bool mayBeCut = i + 1 == lines.size() || lines[i + 1].find(kWatchFormat) != text.npos;
    if (json.is_object()) {
      readWatchLine(json, log);
    } else if (!mayBeCut) {
      throw BadInput(fmt::format("is a watch log whose line {} is damaged; remove that line", i + 1));
    }
  }
  if (log.steps.empty()) throw BadInput("is a watch log with no finished step; run the loop for longer");
  return log;
}

void explainWatchedMemory(const WatchLog& log, Diagnosis& diagnosis) {
  std::vector<StepLevels> levels;
  int64_t allocated = 0;
  int64_t reserved = 0;
  std::pair<int64_t, size_t> largestJump;
  for (const WatchedStep& step : log.steps) {
    const int64_t jump = levels.empty() ? 0 : step.reservedBytes - reserved;
    largestJump = std::max(largestJump, {jump, levels.size()});
    levels.push_back({step.levels.floorBytes, std::max(step.levels.floorBytes, step.levels.peakBytes)});
    diagnosis.timeline.push_back({fmt::format("step {} {}", levels.size(), step.shapes), levels.back().peakBytes,
                                  step.reservedBytes, jump > reserved / 50 ? "grows by " + formatBytes(jump) : ""});
    allocated = std::max(allocated, levels.back().peakBytes);
    reserved = std::max(reserved, step.reservedBytes);
  }
  diagnosis.peakAllocatedBytes = allocated;
  diagnosis.peakReservedBytes = reserved;
  if (const std::optional<Leak> leak = findLeak(levels)) {
    reportLeak(*leak, levels, log.hasFailed, diagnosis);
    // The step that failed has no line.
    if (log.hasFailed) diagnosis.diesAtStep = std::ssize(levels) + 1;
    diagnosis.fixes.push_back({"drop or move to the host what each step keeps: outputs, and losses without .item()"});
  } else if (log.hasFailed) {
    diagnosis.findings.push_back({Cause::None,
                                  "memory ran out with no leak before it; diagnose the error message for the cause",
                                  std::ssize(levels)});
  }
  if (hasLargeGap(allocated, reserved) && !log.hasFailed) {
    Diagnosis::Finding& finding = diagnosis.findings.emplace_back(explainCache(allocated, reserved));
    if (largestJump.first > 0)
      finding.step = largestJump.second + 1, finding.site = log.steps[largestJump.second].shapes;
    if (diagnosis.findings.size() == 1)
      diagnosis.fixes = {{"expandable_segments:True"}, {"run the largest batch first"}};
  }
  if (!diagnosis.findings.empty())
    diagnosis.doubts.push_back(fmt::format(
        "A log cannot tell cache from fragmentation, name the line, or replay a fix; {}.", kRecordSnapshot));
}

void explainWatchedTime(const WatchLog& log, const LoaderFacts& stated, Diagnosis& diagnosis) {
  double wait = 0;
  double compute = 0;
  double counted = 0;
  LoaderFacts facts = log.loader;
  for (const WatchedStep& step : log.steps) {
    facts.batchBytes = std::max(facts.batchBytes.value_or(0), step.batchBytes);
    // The first batch waits for the workers to start, and the first step loads kernels.
    if (step.startsEpoch || &step == log.steps.data()) continue;
    wait += step.waitSeconds, compute += step.computeSeconds, ++counted;
  }
  // Even a loader that does nothing takes a moment to hand a batch over.
  constexpr double kNoticeableWaitSeconds = 1e-3;
  if (counted < 2 || compute < 1e-9 || wait < counted * kNoticeableWaitSeconds) return;
  const int64_t working = std::min(facts.workers.value_or(0), facts.cores.value_or(kInfinity));
  // Workers that keep up hide how long they take.
  if (working > 0 && wait < 0.05 * compute) return;
  facts.stepSeconds = compute / counted;
  facts.loadSeconds = (working == 0 ? wait : (wait + compute) * static_cast<double>(working)) / counted;
  facts.cachedLoadSeconds = stated.cachedLoadSeconds;
  for (const auto field : {&LoaderFacts::cores, &LoaderFacts::ramBytes, &LoaderFacts::batchBytes, &LoaderFacts::batches,
                           &LoaderFacts::workers, &LoaderFacts::prefetch})
    if (stated.*field) facts.*field = stated.*field;
  const Diagnosis timing = diagnoseLoader(facts);
  diagnosis.loader = timing.loader;
  if (!timing.loader->isBottleneck()) return;
  // Cache is harmless, so an idle GPU comes before it.
  diagnosis.findings.insert(std::ranges::find(diagnosis.findings, Cause::Cache, &Diagnosis::Finding::cause),
                            timing.findings.front());
}

}  // namespace

std::optional<Diagnosis> diagnoseWatchLog(std::string_view text, const DiagnosisHints& hints) {
  if (text.substr(0, 1024).find(kWatchFormat) == text.npos) return std::nullopt;
  const WatchLog log = parseWatchLog(text);
  Diagnosis diagnosis{.source = "a watch log",
                      .capacityBytes = hints.capacityBytes ? hints.capacityBytes : log.capacityBytes};
  if (log.hasGpu) explainWatchedMemory(log, diagnosis);
  explainWatchedTime(log, hints.loader, diagnosis);
  if (diagnosis.findings.empty())
    diagnosis.findings.push_back(
        {Cause::None, fmt::format("in {} steps, memory did not grow and the loader kept up", log.steps.size())});
  if (log.steps.size() < 5)
    diagnosis.doubts.emplace_back("It has too few steps to show a leak or a slow loader; record ten or more.");
  if (!log.hasGpu) diagnosis.doubts.emplace_back("The job used no GPU, so the log has only times.");
  return diagnosis;
}

}  // namespace memplan
