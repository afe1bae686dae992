#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/interval.h"
#include "core/text_reader.h"
#include "measure/diagnose/loader.h"
#include "measure/diagnose/log/logged_failure.h"

namespace memplan {

enum class Cause : uint8_t {
  None,
  Cache,
  Fragmentation,
  LargeTensor,
  Retained,
  Loader,
  OtherProcess,
  Limit,
  Weights,
  Workspace,
  KvCache,
  HostMemory,
  CorruptSize,
  SkippedTactic
};
// As the JSON has them; empty for Unknown.
std::string_view nameOf(Cause cause);
std::string_view nameOf(Reporter reporter);
std::string_view nameOf(MemoryKind memory);
std::string_view nameOf(Stage stage);
std::string_view nameOf(Outcome outcome);
std::string_view nameOf(Quantity quantity);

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

struct PlanSetting {
  std::string runtime;  ///< As --runtime takes it; empty for the default.
  bool trains = false;
  std::optional<int64_t> deviceBytes;
};

struct Diagnosis {
  struct Finding {
    Cause cause = Cause::None;
    std::string evidence;
    std::optional<int64_t> step;  ///< Counted from 1.
    std::string site;
    std::string process;  ///< Only where a log has the failures of several.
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
  std::vector<LogFacts::Entry> failures;  ///< What a log says. The first is the one that is judged in full.
  int64_t unlistedFailures = 0;
  /// The flags of a plan that follow from the evidence; empty where no plan for a device would help.
  std::optional<PlanSetting> planSetting;
};

/// A failed request, to be looked up in a model.
struct FailedRequest {
  Interval bytes;
  std::string node;
  bool isLoading = false;  ///< No input exists yet.
};
enum class RequestIdentity : uint8_t { NoModel, Unmatched, Activation, Parameter, Workspace };

/// What the user states beside the file.
struct DiagnosisHints {
  std::optional<int64_t> capacityBytes;
  LoaderFacts loader;
  /// Null with no model. Called at most once, for the main failure.
  std::function<RequestIdentity(const FailedRequest&)> identify;
};

/// Tells the format by the content. Throws BadInput, which names no file.
Diagnosis diagnose(const ByteSource& evidence, const DiagnosisHints& hints);
/// From stated times alone.
Diagnosis diagnoseLoader(const LoaderFacts& facts);

// Each in the file of its format. The last two are empty for a text of another format.
Diagnosis diagnoseSnapshot(std::string_view bytes, const DiagnosisHints& hints);
/// Reads nothing of such a text.
std::optional<Diagnosis> diagnoseWatchLog(TextReader& text, const DiagnosisHints& hints);
std::optional<Diagnosis> diagnoseLog(const LogFacts& facts, const DiagnosisHints& hints);

}  // namespace memplan
