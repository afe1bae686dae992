#pragma once

#include "measure/diagnose/causes.h"

/// The log of memplan.torch.watch: JSON Lines, whose keys docs/formats.md lists.
namespace memplan {

/// One step, or in a very long log several in a row.
struct WatchedStretch {
  int64_t firstStep = 0;  ///< Counted from 1.
  std::string shapes;     ///< Of the step that reserved most.
  StepLevels levels;
  int64_t reservedBytes = 0;
  std::optional<int64_t> hostBytes;  ///< The least.
};

/// In seconds, summed over the log.
struct WatchedTimes {
  int64_t steps = 0;   ///< Those that the next two count.
  double waiting = 0;  ///< For data, while the GPU had nothing to do.
  double computing = 0;
  double logging = 0;
  double evaluation = 0;
  double saving = 0;
};

struct WatchLog {
  LoaderFacts loader;
  std::optional<int64_t> capacityBytes;
  int64_t steps = 0;
  int64_t stepsPerStretch = 1;
  std::vector<WatchedStretch> stretches;
  WatchedTimes times;
  bool hasGpu = false;
  bool hasFailed = false;
};

/// The last job in it, in bounded memory. Empty, with nothing read, for another text. Throws BadInput.
std::optional<WatchLog> readWatchLog(TextReader& text);

}  // namespace memplan
