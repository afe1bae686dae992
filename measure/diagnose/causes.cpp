#include "measure/diagnose/causes.h"

#include <fmt/core.h>

#include <span>

#include "core/byte_size.h"

namespace memplan {

Diagnosis::Finding explainFailure(const Failure& failure) {
  const int64_t unused = saturatingAdd(failure.freeBytes, failure.strandedBytes);
  const std::string request = formatBytes(failure.requestBytes);
  // Every full device has a little stranded memory, and that is no cause.
  if (failure.requestBytes <= unused && failure.strandedBytes >= failure.capacityBytes() / 50) {
    return {Cause::Fragmentation,
            fmt::format("a request for {} failed with {} unused, of which {} lay in gaps between live tensors", request,
                        formatBytes(unused), formatBytes(failure.strandedBytes))};
  }
  if (failure.requestBytes >= failure.capacityBytes() / 10) {
    return {Cause::LargeTensor, fmt::format("one request for {} failed, beside {} in use and {} unused", request,
                                            formatBytes(failure.allocatedBytes), formatBytes(unused))};
  }
  return {
      Cause::None,
      fmt::format("the device was full of live tensors ({}) when a request for {} failed; no single one is to blame",
                  formatBytes(failure.allocatedBytes), request)};
}

std::optional<Leak> findLeak(const std::vector<StepLevels>& steps) {
  // The first step makes the optimizer's state and the libraries' workspaces.
  if (steps.size() < 5) return std::nullopt;
  int64_t top = 0;
  for (const StepLevels& step : steps) top = std::max(top, step.peakBytes);
  // A leak may start late, as in an evaluation, so ever shorter ends of the job are tried.
  for (size_t first = 2; first + 3 <= steps.size(); first += (steps.size() - first + 1) / 2) {
    const size_t third = (steps.size() - first) / 3;
    if (first > 2 && third < 4) break;
    StepLevels levels[3];
    for (size_t part = 0; part < 3; ++part) {
      const auto span = std::span(steps).subspan(steps.size() - (3 - part) * third, third);
      levels[part] = {std::ranges::min(span, {}, &StepLevels::floorBytes).floorBytes,
                      std::ranges::min(span, {}, &StepLevels::peakBytes).peakBytes};
    }
    const int64_t early = levels[1].floorBytes - levels[0].floorBytes;
    const int64_t late = levels[2].floorBytes - levels[1].floorBytes;
    const int64_t rise = early + late;
    const int64_t peakRise = levels[2].peakBytes - levels[0].peakBytes;
    // Growing inputs raise the peak far more than the floor. A concatenation raises it twice as much.
    const bool isSteady = early > rise / 5 && late > rise / 5;
    if (!isSteady || rise < std::max(kMiB, top / 200) || rise < peakRise / 3) continue;
    const auto apart = static_cast<int64_t>(2 * third);
    return Leak{rise / apart, std::max(rise, peakRise) / apart, first,
                steps.back().floorBytes - steps[first].floorBytes};
  }
  return std::nullopt;
}

int64_t stepOfExhaustion(const Leak& leak, JobExtent job, int64_t capacityBytes) {
  return job.steps + std::max<int64_t>(capacityBytes - job.peakBytes, 0) / std::max<int64_t>(leak.peakBytesPerStep, 1) +
         1;
}

void reportLeak(const Leak& leak, JobExtent job, bool hasFailed, Diagnosis& diagnosis) {
  diagnosis.growthPerStep = leak.bytesPerStep;
  std::string evidence =
      fmt::format("each step leaves {} more allocated, {} in {} steps", formatBytes(leak.bytesPerStep),
                  formatBytes(std::max<int64_t>(leak.totalBytes, 0)), job.steps - static_cast<int64_t>(leak.firstStep));
  if (hasFailed) {
    diagnosis.diesAtStep = job.steps;
  } else if (diagnosis.capacityBytes) {
    diagnosis.diesAtStep = stepOfExhaustion(leak, job, *diagnosis.capacityBytes);
    evidence += fmt::format("; memory will run out by step {}", *diagnosis.diesAtStep);
  } else {
    diagnosis.doubts.emplace_back("Add --gpu or --vram for the step at which memory will run out.");
  }
  diagnosis.findings.push_back({Cause::Retained, evidence});
}

bool hasLargeGap(int64_t allocatedBytes, int64_t reservedBytes) {
  return reservedBytes - allocatedBytes >= std::max(64 * kMiB, reservedBytes / 4);
}

Diagnosis::Finding explainCache(int64_t allocatedBytes, int64_t reservedBytes) {
  return {
      Cause::Cache,
      fmt::format(
          "{} was reserved for at most {} of tensors; the rest is cache, which PyTorch gives back before it would fail",
          formatBytes(reservedBytes), formatBytes(allocatedBytes))};
}

}  // namespace memplan
