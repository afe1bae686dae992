#include "measure/diagnose/loader.h"

#include <cmath>
#include <set>

#include "core/interval.h"

namespace memplan {
namespace {

double secondsPerBatch(double load, double step, int64_t workers, std::optional<int64_t> cores) {
  if (workers == 0) return load + step;
  return std::max(step, load / static_cast<double>(std::min(workers, cores.value_or(workers))));
}

std::optional<int64_t> bytesInFlight(const LoaderFacts& facts, int64_t workers) {
  if (!facts.batchBytes) return std::nullopt;
  // The prefetched batches, the loop's own and its successor, and each worker's samples before they are collated.
  const int64_t batches = saturatingAdd(saturatingMul(workers, facts.prefetch.value_or(2)), 2);
  // Pinned copies are rounded up to powers of two.
  return saturatingMul(*facts.batchBytes, saturatingAdd(saturatingMul(batches, facts.pinsMemory ? 3 : 1), workers));
}

}  // namespace

LoaderForecast forecastLoader(const LoaderFacts& facts) {
  const double load = *facts.loadSeconds;
  const double step = *facts.stepSeconds;
  const int64_t workers = facts.workers.value_or(0);
  const double now = secondsPerBatch(load, step, workers, facts.cores);
  LoaderForecast forecast{.facts = facts, .idleShare = 1 - step / now};
  forecast.workersNeeded = static_cast<int64_t>(std::clamp(std::ceil(load / step - 1e-9), 1.0, 1e6));
  // The loop itself needs a core, to keep the GPU fed with kernels.
  if (facts.cores) forecast.coresAllow = forecast.workersNeeded < *facts.cores;
  for (const int64_t count :
       std::set<int64_t>{0, 1, 2, workers, std::min(forecast.workersNeeded, facts.cores.value_or(kInfinity))})
    forecast.choices.push_back(
        {count, 1 / secondsPerBatch(load, step, count, facts.cores), bytesInFlight(facts, count)});
  forecast.fasterGpuSpeedUp = now / secondsPerBatch(load, step / 2, workers, facts.cores);
  if (!facts.batchBytes || !facts.batches) return forecast;
  constexpr double kCopiedBytesPerSecond = 2e9;
  const double cachedLoad =
      std::min(load, facts.cachedLoadSeconds.value_or(static_cast<double>(*facts.batchBytes) / kCopiedBytesPerSecond));
  forecast.cache = {saturatingMul(*facts.batchBytes, *facts.batches), std::nullopt,
                    now / secondsPerBatch(cachedLoad, step, workers, facts.cores)};
  // A fifth of the memory is left to the system and the job itself.
  if (facts.ramBytes)
    forecast.cache->fits =
        saturatingAdd(forecast.cache->bytes, *bytesInFlight(facts, workers)) <= *facts.ramBytes / 5 * 4;
  return forecast;
}

}  // namespace memplan
