#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace memplan {

/// A DataLoader and the loop that it feeds. Times are for one batch.
struct LoaderFacts {
  std::optional<double> loadSeconds;  ///< In one worker.
  std::optional<double> stepSeconds;
  std::optional<double>
      cachedLoadSeconds;  ///< What is left of the load once the data is decoded, such as augmentation.
  std::optional<int64_t> workers;
  std::optional<int64_t> cores;
  std::optional<int64_t> prefetch;
  std::optional<int64_t> batchBytes;
  std::optional<int64_t> batches;  ///< In one epoch.
  std::optional<int64_t> ramBytes;
  bool pinsMemory = false;
};

struct LoaderForecast {
  struct Choice {
    int64_t workers = 0;
    double batchesPerSecond = 0;
    std::optional<int64_t> hostBytes;  ///< Batches in flight; not the workers' interpreters.
  };
  struct Cache {
    int64_t bytes = 0;
    std::optional<bool> fits;
    double speedUp = 1;
  };

  LoaderFacts facts;
  double idleShare = 0;
  int64_t workersNeeded = 0;  ///< To keep the GPU busy.
  std::optional<bool> coresAllow;
  std::vector<Choice> choices;
  std::optional<Cache> cache;
  double fasterGpuSpeedUp = 1;  ///< With one twice as fast, and nothing else changed.

  bool isBottleneck() const { return idleShare >= 0.15; }
};

/// Both times must be set, and the step's must be above 0.
LoaderForecast forecastLoader(const LoaderFacts& facts);

}  // namespace memplan
