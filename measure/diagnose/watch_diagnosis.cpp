// What a watch log shows: growth on the device and on the host, and where the time goes.
#include <fmt/core.h>

#include "core/byte_size.h"
#include "core/text.h"
#include "measure/diagnose/watch_log.h"

namespace memplan {
namespace {

constexpr int64_t kStepsToShowALeak = 5;

/// In steps, where `levels` are of stretches.
std::optional<Leak> findWatchedLeak(const std::vector<StepLevels>& levels, const WatchLog& log) {
  std::optional<Leak> leak = findLeak(levels);
  if (!leak) return leak;
  leak->bytesPerStep /= log.stepsPerStretch;
  leak->peakBytesPerStep /= log.stepsPerStretch;
  leak->firstStep *= log.stepsPerStretch;
  return leak;
}

void explainWatchedMemory(const WatchLog& log, Diagnosis& diagnosis) {
  std::vector<StepLevels> levels;
  int64_t allocated = 0;
  int64_t reserved = 0;
  std::pair<int64_t, size_t> largestJump;
  for (const WatchedStretch& stretch : log.stretches) {
    const int64_t jump = levels.empty() ? 0 : stretch.reservedBytes - reserved;
    largestJump = std::max(largestJump, {jump, levels.size()});
    levels.push_back(stretch.levels);
    diagnosis.timeline.push_back({fmt::format("step {} {}", stretch.firstStep, stretch.shapes),
                                  stretch.levels.peakBytes, stretch.reservedBytes,
                                  jump > reserved / 50 ? "grows by " + formatBytes(jump) : ""});
    allocated = std::max(allocated, stretch.levels.peakBytes);
    reserved = std::max(reserved, stretch.reservedBytes);
  }
  diagnosis.peakAllocatedBytes = allocated;
  diagnosis.peakReservedBytes = reserved;
  if (const std::optional<Leak> leak = findWatchedLeak(levels, log)) {
    reportLeak(*leak, {log.steps, allocated}, log.hasFailed, diagnosis);
    // The step that failed has no line.
    if (log.hasFailed) diagnosis.diesAtStep = log.steps + 1;
    diagnosis.fixes.push_back({"drop or move to the host what each step keeps: outputs, and losses without .item()"});
  } else if (log.hasFailed) {
    diagnosis.findings.push_back({Cause::None,
                                  fmt::format("memory ran out{}; diagnose the error message for the cause",
                                              log.steps < kStepsToShowALeak ? "" : " with no leak before it"),
                                  log.steps});
  }
  if (hasLargeGap(allocated, reserved) && !log.hasFailed) {
    Diagnosis::Finding& finding = diagnosis.findings.emplace_back(explainCache(allocated, reserved));
    const WatchedStretch& grown = log.stretches[largestJump.second];
    if (largestJump.first > 0) finding.step = grown.firstStep, finding.site = grown.shapes;
    if (diagnosis.findings.size() == 1)
      diagnosis.fixes = {{"expandable_segments:True"}, {"run the largest batch first"}};
  }
  if (!diagnosis.findings.empty())
    diagnosis.doubts.push_back(fmt::format(
        "A log cannot tell cache from fragmentation, name the line, or replay a fix; {}.", kRecordSnapshot));
}

/// Cache is harmless, so anything else comes before it.
void insertBeforeCache(Diagnosis::Finding finding, Diagnosis& diagnosis) {
  diagnosis.findings.insert(std::ranges::find(diagnosis.findings, Cause::Cache, &Diagnosis::Finding::cause),
                            std::move(finding));
}

/// Returns whether the log measures the host's memory.
bool explainWatchedHost(const WatchLog& log, std::optional<int64_t> ramBytes, Diagnosis& diagnosis) {
  std::vector<StepLevels> levels;
  for (const WatchedStretch& stretch : log.stretches)
    if (stretch.hostBytes) levels.push_back({*stretch.hostBytes, *stretch.hostBytes});
  const std::optional<Leak> leak = findWatchedLeak(levels, log);
  // Python and malloc settle over the first steps of any job.
  if (!leak || leak->totalBytes < std::max(32 * kMiB, levels.back().floorBytes / 50)) return !levels.empty();
  std::string evidence = fmt::format("it leaks: each step leaves {} more in use on the host, {} in {} steps",
                                     formatBytes(leak->bytesPerStep), formatBytes(leak->totalBytes),
                                     log.steps - static_cast<int64_t>(leak->firstStep));
  if (!diagnosis.growthPerStep) diagnosis.growthPerStep = leak->bytesPerStep;
  if (ramBytes) {
    const int64_t end = stepOfExhaustion(*leak, {log.steps, levels.back().peakBytes}, *ramBytes);
    evidence += fmt::format("; its {} will run out by step {}", formatBytes(*ramBytes), end);
    if (!log.hasFailed) diagnosis.diesAtStep = std::min(end, diagnosis.diesAtStep.value_or(end));
  }
  insertBeforeCache({Cause::HostMemory, std::move(evidence)}, diagnosis);
  diagnosis.fixes.insert(diagnosis.fixes.begin() + (diagnosis.findings.front().cause == Cause::Retained ? 1 : 0),
                         {"drop what each step keeps on the host: lists of outputs, losses or batches, and samples "
                          "that the dataset holds on to"});
  diagnosis.doubts.emplace_back("A cache that fills during the first epoch looks the same, until that epoch ends.");
  return true;
}

/// Returns whether the log has the times to tell.
bool explainWatchedLoader(const WatchLog& log, const LoaderFacts& stated, Diagnosis& diagnosis) {
  const auto [steps, wait, compute, logging, evaluation, saving] = log.times;
  if (steps < 2 || compute < 1e-9) return false;
  const auto counted = static_cast<double>(steps);
  // Even a loader that does nothing takes a moment to hand a batch over.
  constexpr double kNoticeableWaitSeconds = 1e-3;
  if (wait < counted * kNoticeableWaitSeconds) return true;
  LoaderFacts facts = log.loader;
  const int64_t working = std::min(facts.workers.value_or(0), facts.cores.value_or(kInfinity));
  // Workers that keep up hide how long they take.
  if (working > 0 && wait < 0.05 * compute) return true;
  facts.stepSeconds = compute / counted;
  facts.loadSeconds = (working == 0 ? wait : (wait + compute) * static_cast<double>(working)) / counted;
  facts.cachedLoadSeconds = stated.cachedLoadSeconds;
  for (const auto field : {&LoaderFacts::cores, &LoaderFacts::ramBytes, &LoaderFacts::batchBytes, &LoaderFacts::batches,
                           &LoaderFacts::workers, &LoaderFacts::prefetch})
    if (stated.*field) facts.*field = stated.*field;
  const Diagnosis timing = diagnoseLoader(facts);
  diagnosis.loader = timing.loader;
  if (timing.loader->isBottleneck()) insertBeforeCache(timing.findings.front(), diagnosis);
  return true;
}

void explainTimeBetweenSteps(const WatchedTimes& times, Diagnosis& diagnosis) {
  constexpr double kNotableShare = 0.15;
  const double all = times.waiting + times.computing + times.logging + times.evaluation + times.saving;
  const std::tuple<double, const char*, const char*> chores[] = {{times.logging, "logging", "logging_steps"},
                                                                 {times.evaluation, "evaluation", "eval_steps"},
                                                                 {times.saving, "saving", "save_steps"}};
  for (const auto& [seconds, chore, setting] : chores) {
    if (times.steps < 2 || seconds <= kNotableShare * all) continue;
    diagnosis.findings.push_back({Cause::None, fmt::format("{} took {:.0f}% of the time", chore, 100 * seconds / all)});
    diagnosis.fixes.push_back({fmt::format("a higher {}, for less {}", setting, chore)});
  }
}

}  // namespace

std::optional<Diagnosis> diagnoseWatchLog(TextReader& text, const DiagnosisHints& hints) {
  const std::optional<WatchLog> log = readWatchLog(text);
  if (!log) return std::nullopt;
  Diagnosis diagnosis{.source = "a watch log",
                      .capacityBytes = hints.capacityBytes ? hints.capacityBytes : log->capacityBytes};
  if (log->hasGpu) explainWatchedMemory(*log, diagnosis);
  const bool hasHost =
      explainWatchedHost(*log, hints.loader.ramBytes ? hints.loader.ramBytes : log->loader.ramBytes, diagnosis);
  const bool hasTimes = explainWatchedLoader(*log, hints.loader, diagnosis);
  if (diagnosis.findings.empty()) {
    std::vector<std::string> seen;
    if (log->steps >= kStepsToShowALeak && (log->hasGpu || hasHost))
      seen.push_back(fmt::format("no leak showed on the {}", !hasHost      ? "device"
                                                             : log->hasGpu ? "device or the host"
                                                                           : "host"));
    if (hasTimes) seen.emplace_back("the loader kept up");
    diagnosis.findings.push_back(
        {Cause::None, fmt::format("in {} step{}, {}", log->steps, log->steps == 1 ? "" : "s",
                                  seen.empty() ? "too little was measured to say more" : join(seen, ", and "))});
  }
  explainTimeBetweenSteps(log->times, diagnosis);
  if (log->steps < kStepsToShowALeak)
    diagnosis.doubts.emplace_back("It has too few steps to show a leak or a slow loader; record ten or more.");
  if (!log->hasGpu)
    diagnosis.doubts.emplace_back(hasHost ? "The log has no figures of a GPU." : "The log has no figures of memory.");
  return diagnosis;
}

}  // namespace memplan
