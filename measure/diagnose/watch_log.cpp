#include "measure/diagnose/watch_log.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr std::string_view kWatchFormat = "\"memplan-watch\"";

std::optional<double> watchedNumber(const nlohmann::json& line, const char* key) {
  constexpr double kMost = 0x1p52;  // Beyond any machine, and no sum of a few overflows.
  const auto found = line.find(key);
  if (found == line.end() || !found->is_number()) return std::nullopt;
  return std::clamp(found->get<double>(), 0.0, kMost);
}

std::optional<int64_t> watchedCount(const nlohmann::json& line, const char* key) {
  const std::optional<double> number = watchedNumber(line, key);
  return number ? std::optional(static_cast<int64_t>(*number)) : std::nullopt;
}

void absorb(WatchedStretch& stretch, WatchedStretch next) {
  if (next.reservedBytes > stretch.reservedBytes) stretch.shapes = std::move(next.shapes);
  stretch.levels = {std::min(stretch.levels.floorBytes, next.levels.floorBytes),
                    std::max(stretch.levels.peakBytes, next.levels.peakBytes)};
  stretch.reservedBytes = std::max(stretch.reservedBytes, next.reservedBytes);
  if (next.hostBytes) stretch.hostBytes = std::min(*next.hostBytes, stretch.hostBytes.value_or(kInfinity));
}

void addWatchedStep(WatchedStretch step, WatchLog& log) {
  constexpr size_t kMostStretches = size_t{1} << 15;
  if (log.steps++ % log.stepsPerStretch != 0) return absorb(log.stretches.back(), std::move(step));
  if (log.stretches.size() == kMostStretches) {
    for (size_t i = 0; i < kMostStretches; i += 2) {
      absorb(log.stretches[i], std::move(log.stretches[i + 1]));
      std::swap(log.stretches[i / 2], log.stretches[i]);
    }
    log.stretches.resize(kMostStretches / 2);
    log.stepsPerStretch *= 2;
  }
  log.stretches.push_back(std::move(step));
}

void addWatchedTimes(const nlohmann::json& line, WatchLog& log) {
  const auto seconds = [&](const char* key) { return watchedNumber(line, key).value_or(0); };
  WatchedTimes& times = log.times;
  times.logging += seconds("logging");
  times.evaluation += seconds("evaluation");
  times.saving += seconds("saving");
  // The first batch waits for the workers to start, and the first step loads kernels.
  if (log.steps == 0 || watchedCount(line, "first") > 0 || !line.contains("compute")) return;
  ++times.steps;
  (watchedCount(line, "busy") > 0 ? times.computing : times.waiting) += seconds("wait");
  times.computing += seconds("compute");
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
  log.loader.batchBytes = std::max(log.loader.batchBytes, count("bytes"));
  addWatchedTimes(line, log);
  constexpr size_t kLongestShapes = 200;
  const auto shapes = line.find("shapes");
  const int64_t allocated = count("allocated").value_or(0);
  addWatchedStep(
      {log.steps + 1,
       shapes != line.end() && shapes->is_string() ? shapes->get<std::string>().substr(0, kLongestShapes) : "",
       {allocated, std::max(allocated, count("peak").value_or(0))},
       count("reserved").value_or(0),
       count("host")},
      log);
}

}  // namespace

std::optional<WatchLog> readWatchLog(TextReader& text) {
  if (text.peek().substr(0, 1024).find(kWatchFormat) == std::string_view::npos) return std::nullopt;
  WatchLog log;
  int64_t damagedLine = 0;
  int64_t number = 0;
  for (std::string line; text.readLine(line);) {
    ++number;
    if (trim(line).empty()) continue;
    // A kill may cut the last line of a job.
    if (damagedLine > 0 && line.find(kWatchFormat) == std::string::npos)
      throw BadInput(fmt::format("is a watch log whose line {} is damaged; remove that line", damagedLine));
    const nlohmann::json json = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    damagedLine = json.is_object() ? 0 : number;
    if (json.is_object()) readWatchLine(json, log);
  }
  if (log.steps == 0) throw BadInput("is a watch log with no finished step; run the loop for longer");
  return log;
}

}  // namespace memplan
