#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/interval.h"
#include "measure/diagnose/loader.h"

namespace memplan {

enum class Cause : uint8_t { None, Cache, Fragmentation, LargeTensor, Retained, Loader };
std::string_view nameOf(Cause cause);

struct Fix {
  std::string change;
  std::optional<int64_t> reservedBytes;  ///< The peak in a replay; empty where there is no trace to replay.
  std::optional<bool> avoidsFailure;
};

/// One step, or a stretch of events.
struct Moment {
  std::string label;
  int64_t allocatedBytes = 0;  ///< The most during it, as is the next.
  int64_t reservedBytes = 0;
  std::string mark;
};

struct Diagnosis {
  struct Finding {
    Cause cause = Cause::None;
    std::string evidence;
    std::optional<int64_t> step;  ///< Counted from 1.
    std::string site;
  };
  struct Replay {
    int64_t reservations = 0;
    int64_t reproduced = 0;
    bool startsEmpty = false;
  };

  std::string source;               ///< What kind of file it was.
  std::vector<Finding> findings;    ///< The main one first; never empty.
  std::vector<std::string> doubts;  ///< What the evidence cannot tell, and what to record next.
  std::vector<Fix> fixes;           ///< The best first.
  std::optional<int64_t> device;
  std::optional<int64_t> peakAllocatedBytes;
  std::optional<int64_t> peakReservedBytes;
  std::optional<int64_t> capacityBytes;  ///< What the allocator could have had.
  std::optional<Interval> failedRequest;
  std::optional<int64_t> growthPerStep;
  std::optional<int64_t> diesAtStep;
  std::optional<Replay> replay;
  std::optional<LoaderForecast> loader;
  std::vector<Moment> timeline;
};

/// What the user states beside the file.
struct DiagnosisHints {
  std::optional<int64_t> capacityBytes;
  LoaderFacts loader;
};

/// "-" is standard input; gzip is undone. Throws BadInput.
std::string readEvidence(const std::string& path);
/// Tells the format by the content. Throws BadInput, which names no file.
Diagnosis diagnose(std::string_view content, const DiagnosisHints& hints);
/// From stated times alone.
Diagnosis diagnoseLoader(const LoaderFacts& facts);

// Each in the file of its format. The last two are empty for a text of another format.
Diagnosis diagnoseSnapshot(std::string_view bytes, const DiagnosisHints& hints);
std::optional<Diagnosis> diagnoseWatchLog(std::string_view text, const DiagnosisHints& hints);
std::optional<Diagnosis> diagnoseMessage(std::string_view text, const DiagnosisHints& hints);

}  // namespace memplan
