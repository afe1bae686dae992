#include "measure/diagnose/failure_judge.h"

#include <fmt/core.h>

#include "core/byte_size.h"
#include "core/text.h"
#include "measure/diagnose/causes.h"
#include "measure/diagnose/device_account.h"
#include "measure/diagnose/remedies.h"

namespace memplan {
namespace {

/// No machine has this much. Addresses and negative numbers that are taken for sizes are larger.
constexpr int64_t kCorruptBytes = int64_t{1} << 46;

/// Every size that would have been printed so.
Interval sizesPrintedAs(const Figure& request) {
  const int64_t most = saturatingAdd(request.value, request.slack);
  if (request.isSegment && request.value == 2 * kMiB) return {1, kMiB};
  if (request.isSegment && request.value == 20 * kMiB) return {kMiB, request.value};
  // Allocators round up before they print.
  const int64_t rounding = request.isSegment ? 2 * kMiB : 255;
  return {std::clamp<int64_t>(request.value - request.slack - rounding, std::min<int64_t>(most, 1), most), most};
}

class FailureJudge {
 public:
  FailureJudge(const LoggedFailure& failure, const DiagnosisHints& hints)
      : failure_(failure), hints_(hints), request_(figure(Quantity::Request)), account_(accountOf(failure)) {}

  Diagnosis run() && {
    describeEvidence();
    const bool isCorrupt = failure_.subject == Subject::Overflow || request_ >= kCorruptBytes;
    if (isCorrupt) {
      judgeCorruptSize();
    } else if (failure_.outcome != Outcome::Failed) {
      failure_.outcome == Outcome::Survived ? judgeWarning() : judgeSuspicion();
    } else {
      lookUpInModel();
      judgeError();
    }
    for (const Diagnosis::Finding& finding : result_.findings) {
      // With no single cause the remedy is less work, which only the main finding may ask for.
      if (finding.cause == Cause::None && (!isOwnWorkToBlame_ || &finding != result_.findings.data())) continue;
      for (std::string& remedy : remediesFor(finding.cause, failure_, identity_))
        result_.fixes.push_back({std::move(remedy)});
    }
    result_.findings.front().site = failure_.node;
    return std::move(result_);
  }

 private:
  std::optional<int64_t> figure(Quantity quantity) const { return failure_.figures(quantity); }
  void find(Cause cause, std::string evidence) { result_.findings.push_back({cause, std::move(evidence)}); }
  void doubt(std::string text) { result_.doubts.push_back(std::move(text)); }

  /// "a request for 2.00 GiB".
  std::string theRequest() const { return request_ ? "a request for " + formatBytes(*request_) : "an allocation"; }
  std::string theStage() const {
    return failure_.stage == Stage::Loading    ? " while the model was loading"
           : failure_.stage == Stage::Building ? " while the engine was being built"
                                               : "";
  }

  void describeEvidence() {
    result_.source =
        failure_.reporter == Reporter::Unknown
            ? "an error message"
            : fmt::format("{} of {}", failure_.outcome == Outcome::Failed ? "an out-of-memory message" : "a message",
                          nameOf(failure_.reporter));
    if (request_) result_.failedRequest = sizesPrintedAs(failure_.figures.at(Quantity::Request));
    if (failure_.memory == MemoryKind::Host) return;
    result_.device = figure(Quantity::Device);
    result_.capacityBytes = figure(Quantity::Total) ? figure(Quantity::Total) : hints_.capacityBytes;
    if (!account_) return;
    result_.capacityBytes = account_->capacityBytes();
    result_.peakAllocatedBytes = account_->allocatedBytes;
    if (account_->strandedBytes) result_.peakReservedBytes = account_->reservedBytes();
  }

  void lookUpInModel() {
    const bool isOnHost = failure_.memory == MemoryKind::Host;
    if (!isOnHost || failure_.reporter == Reporter::OnnxRuntime) {
      result_.planSetting = {isOnHost                                  ? "ort-cpu"
                             : failure_.reporter == Reporter::PyTorch  ? "torch"
                             : failure_.reporter == Reporter::TensorRt ? "tensorrt"
                                                                       : "",
                             failure_.stage == Stage::Training && failure_.reporter == Reporter::PyTorch};
      if (account_) result_.planSetting->deviceBytes = account_->totalBytes;
    }
    if (!hints_.identify || !request_) return;
    identity_ = hints_.identify({*result_.failedRequest, failure_.node, failure_.stage == Stage::Loading});
  }

  void judgeCorruptSize() {
    find(Cause::CorruptSize, request_ ? fmt::format("{} were asked for, which no machine has", describeHugeRequest())
                                      : "a size overflowed, so that no amount of memory would do");
  }

  std::string describeHugeRequest() const {
    const std::string& printed = failure_.figures.at(Quantity::Request).printed;
    return printed.find(' ') == std::string::npos ? printed + " bytes" : printed;
  }

  void judgeWarning() {
    if (failure_.subject != Subject::Tactic)
      return find(Cause::None, fmt::format("{}{} failed, but that is only a warning, and the log has the program go on",
                                           theRequest(), failure_.memory == MemoryKind::Host ? " on the host" : ""));
    const auto available = figure(Quantity::Available);
    find(Cause::SkippedTactic,
         fmt::format("TensorRT's builder passed over a tactic that needed {} workspace{}, and went on with the others",
                     request_ ? formatBytes(*request_) + " of" : "more",
                     available ? fmt::format(" with {} available", formatBytes(*available)) : ""));
  }

  void judgeSuspicion() {
    if (failure_.memory == MemoryKind::Host) {
      find(Cause::HostMemory,
           "the process was killed from outside, which is most often the kernel's answer when the host's memory runs "
           "out");
      return doubt("The log does not say who killed it; dmesg has a line 'Out of memory' if it was the kernel.");
    }
    find(Cause::None,
         failure_.subject == Subject::Workspace
             ? "cuDNN found no algorithm for a convolution, which a lack of memory for its workspace can cause"
             : "a CUDA library failed in a way that a full device can cause");
    doubt("The message does not say that memory ran out; watch nvidia-smi while it happens.");
  }

  void judgeError() {
    if (failure_.memory == MemoryKind::Host && failure_.subject != Subject::ArenaLimit) return judgeHost();
    if (account_) return judgeAccount();
    if (judgeStatedSubject()) return;
    if (identity_ == RequestIdentity::Workspace) {
      find(Cause::Workspace,
           fmt::format("{} failed, the size of the workspace in which cuDNN copies this convolution's tensors",
                       theRequest()));
    } else if (failure_.stage == Stage::Loading) {
      find(Cause::Weights, fmt::format("{} failed while the weights were loading, before any input", theRequest()));
      doubt("The message does not say what else held memory; nvidia-smi lists the processes on a device.");
    } else {
      judgeRequestAlone();
    }
    if (failure_.subject == Subject::Unrecognised)
      return doubt("memplan does not know this wording, so it cannot tell whose memory ran out, and may miss figures.");
    if (failure_.memory == MemoryKind::Unknown)
      doubt(
          "These words are the same for a GPU's memory and the host's; it is the host's if that work ran on the CPU.");
  }

  void judgeHost() {
    const auto held = figure(Quantity::ThisProcess);
    const auto available = figure(Quantity::Available);
    std::string evidence = failure_.subject == Subject::SharedMemory
                               ? "the host's shared memory ran out, which carries the DataLoader's batches"
                           : failure_.subject == Subject::PinnedMemory ? "the host could pin no more memory"
                           : failure_.subject == Subject::ContainerLimit
                               ? "the job passed its container's limit on the host's memory"
                               : "the host's memory ran out, not a GPU's";
    if (request_) evidence += fmt::format(": {} failed{}", theRequest(), theStage());
    if (available) evidence += fmt::format(", with {} available", formatBytes(*available));
    if (failure_.reporter == Reporter::System)
      evidence +=
          held ? fmt::format("; a process that held {} was killed", formatBytes(*held)) : "; a process was killed";
    if (failure_.reporter == Reporter::OnnxRuntime && request_ && !failure_.op.empty())
      evidence += fmt::format(", at a {} that runs on the CPU", printable(failure_.op));
    find(Cause::HostMemory, std::move(evidence));
  }

  /// Where the message itself says what the memory was for, or what refused it.
  bool judgeStatedSubject() {
    switch (failure_.subject) {
      case Subject::KvCache:
        find(Cause::KvCache, describeKvCache());
        return true;
      case Subject::StartupShare:
        judgeStartupShare();
        return true;
      case Subject::ArenaLimit:
        find(Cause::Limit, fmt::format("{} failed{} with {} left under the arena's limit, gpu_mem_limit", theRequest(),
                                       theStage(), formatBytes(figure(Quantity::Available).value_or(0))));
        return true;
      case Subject::FractionLimit:
        find(Cause::Limit, fmt::format("{} was refused by PyTorch's memory fraction", theRequest()));
        return true;
      case Subject::WorkspaceLimit:
        find(Cause::Limit, "no tactic for a layer fits the workspace that TensorRT's builder was allowed");
        return true;
      case Subject::EveryTactic:
        find(Cause::Workspace,
             fmt::format(
                 "no tactic was left for a layer, after TensorRT's builder had skipped some for lack of workspace{}",
                 request_ ? fmt::format(", the last of {}", formatBytes(*request_)) : ""));
        return true;
      case Subject::ComputeBuffer:
        find(Cause::Workspace, fmt::format("{} failed, for llama.cpp's compute buffers", theRequest()));
        return true;
      case Subject::Workspace:
        find(Cause::Workspace, "cuDNN could not get the workspace for a convolution");
        return true;
      case Subject::Context:
        if (request_) return false;
        find(Cause::OtherProcess, "the device had no room even for a CUDA context, so other processes hold its memory");
        return true;
      default:
        return false;
    }
  }

  std::string describeKvCache() const {
    const auto wanted = figure(Quantity::TokensWanted);
    const auto fitting = figure(Quantity::TokensThatFit);
    const auto available = figure(Quantity::Available);
    if (!wanted)
      return request_ || failure_.reporter != Reporter::Vllm
                 ? fmt::format("{} failed, for the KV cache", theRequest())
                 : "the weights and one trial run left nothing of vLLM's share of the device for the KV cache";
    std::string evidence = fmt::format("a sequence of {} tokens does not fit the KV cache", withCommas(*wanted));
    if (fitting) evidence += fmt::format(", which has room for {}", withCommas(*fitting));
    if (request_ && available)
      evidence += fmt::format("; it needs {}, and {} is left", formatBytes(*request_), formatBytes(*available));
    return evidence;
  }

  void judgeStartupShare() {
    const int64_t free = figure(Quantity::Free).value_or(0);
    const int64_t total = figure(Quantity::Total).value_or(0);
    const std::string state = fmt::format("{} of {} was free at the start", formatBytes(free), formatBytes(total));
    // The driver and a desktop take a little of any device.
    if (total - free >= std::max(2 * kGiB, total / 10))
      return find(Cause::OtherProcess,
                  fmt::format("only {}, so other processes hold {}", state, formatBytes(total - free)));
    find(Cause::Limit, state + ", less than gpu_memory_utilization asks for");
  }

  void judgeRequestAlone() {
    if (!request_) {
      find(Cause::None,
           fmt::format("{} failed{}, and the message gives no size",
                       failure_.subject == Subject::LibraryHandle ? "a CUDA library's own allocation" : "an allocation",
                       theStage()));
      return doubt("It does not say what held the memory; nvidia-smi lists the processes on a device.");
    }
    const bool isLarge = *request_ >= (result_.capacityBytes ? *result_.capacityBytes / 10 : kGiB);
    // What a builder asks for is no tensor of the model.
    if (isLarge && failure_.stage == Stage::Building) {
      find(Cause::Workspace, fmt::format("{} failed{}", theRequest(), theStage()));
    } else {
      find(isLarge ? Cause::LargeTensor : Cause::None,
           fmt::format("{} request for {} failed{}", isLarge ? "one" : "a modest", formatBytes(*request_), theStage()));
    }
    doubt("The message does not say what else was held, so it cannot tell a lack of memory from fragmentation.");
    if (identity_ != RequestIdentity::NoModel || failure_.reporter != Reporter::OnnxRuntime) return;
    doubt(fmt::format(
        "Add --model with its ranges to name the tensor{}.",
        failure_.op.find("Conv") != std::string::npos ? ", or to tell it from the convolution's workspace" : ""));
  }

  /// PyTorch's message, which says who holds what.
  void judgeAccount() {
    const DeviceAccount& account = *account_;
    const int64_t request = *request_;
    if (account.limitRefuses(request)) {
      return find(Cause::Limit,
                  fmt::format("{} failed with {} free, as the memory fraction allows only {} and {} was taken",
                              theRequest(), formatBytes(account.freeBytes), formatBytes(*account.limitBytes),
                              formatBytes(account.reservedBytes())));
    }
    if (account.hasRoomFor(request)) {
      isOwnWorkToBlame_ = false;
      find(Cause::None,
           fmt::format("{} failed although the message shows {} free", theRequest(), formatBytes(account.freeBytes)));
      return doubt(
          "Its figures do not explain that. Another process may have just let go of memory; on Windows, WSL and Jetson "
          "the host's memory or the page file may be what ran out.");
    }
    const Diagnosis::Finding own = explainOwnMemory();
    const std::optional<Diagnosis::Finding> outside = explainOutsideMemory();
    const int64_t outsideBytes = std::max(account.othersBytes, account.librariesBytes);
    // What is outside comes first if it is much, and if the request would have fitted without it.
    const bool outsideDecides = outside && outsideBytes >= account.totalBytes / 4 &&
                                outsideBytes > account.strandedBytes.value_or(0) &&
                                request <= account.freeBytes + account.strandedBytes.value_or(0) + outsideBytes;
    if (outsideDecides) result_.findings.push_back(*outside);
    if (outside && outside->cause == Cause::None) {
      isOwnWorkToBlame_ = !outsideDecides;
      result_.fixes.push_back(
          {"make the other libraries take less: TensorFlow and JAX claim most of a device by default"});
    }
    if (!outsideDecides || own.cause == Cause::Weights) result_.findings.push_back(own);
    if (outside && !outsideDecides) result_.findings.push_back(*outside);
    if (!account.strandedBytes) doubt("The message does not say what the allocator's pool holds unused.");
    if (account.allocatedBytes > account.totalBytes / 2 && failure_.stage != Stage::Loading)
      doubt(
          fmt::format("One message cannot tell a job that needs this much from one that leaks; {}.", kRecordSnapshot));
  }

  Diagnosis::Finding explainOwnMemory() const {
    const DeviceAccount& account = *account_;
    if (failure_.subject == Subject::KvCache) return {Cause::KvCache, describeKvCache()};
    const int64_t stranded = account.strandedBytes.value_or(0);
    if (failure_.stage == Stage::Loading && stranded < account.totalBytes / 10) {
      return {Cause::Weights,
              fmt::format("{} failed while the weights were loading, with {} already allocated of {}", theRequest(),
                          formatBytes(account.allocatedBytes), formatBytes(account.totalBytes))};
    }
    Diagnosis::Finding finding =
        explainFailure({*request_, account.allocatedBytes, stranded, account.usableFreeBytes()});
    // That rule goes by what PyTorch could have had, but a request is not large because others left little.
    const bool isModest = finding.cause == Cause::LargeTensor && *request_ < account.capacityBytes() / 10;
    if (!isModest && (finding.cause != Cause::None || account.allocatedBytes >= account.totalBytes / 4 * 3))
      return finding;
    return {Cause::None, fmt::format("{} failed with {} free; live tensors held {} of {}", theRequest(),
                                     formatBytes(account.freeBytes), formatBytes(account.allocatedBytes),
                                     formatBytes(account.totalBytes))};
  }

  std::optional<Diagnosis::Finding> explainOutsideMemory() const {
    const DeviceAccount& account = *account_;
    const int64_t bytes = std::max(account.othersBytes, account.librariesBytes);
    // A context and its libraries alone can take over a gigabyte.
    const bool isOfOthers = account.othersAreKnown && bytes == account.othersBytes;
    if (bytes < (isOfOthers ? std::max(kGiB, account.totalBytes / 10) : std::max(3 * kGiB / 2, account.totalBytes / 5)))
      return std::nullopt;
    const std::string share = fmt::format("{} of the device's {}", formatBytes(bytes), formatBytes(account.totalBytes));
    const std::string when = fmt::format("when {} failed", theRequest());
    if (isOfOthers) return {{Cause::OtherProcess, fmt::format("other processes held {} {}", share, when)}};
    if (account.othersAreKnown)
      return {{Cause::None,
               fmt::format("other libraries in this process held {}, outside PyTorch's allocator, {}", share, when)}};
    return {{Cause::OtherProcess,
             fmt::format("{} was held outside PyTorch's allocator, by other processes or libraries, {}", share, when)}};
  }

  const LoggedFailure& failure_;
  const DiagnosisHints& hints_;
  std::optional<int64_t> request_;
  std::optional<DeviceAccount> account_;
  RequestIdentity identity_ = RequestIdentity::NoModel;
  bool isOwnWorkToBlame_ = true;
  Diagnosis result_;
};

}  // namespace

Diagnosis judgeFailure(const LoggedFailure& failure, const DiagnosisHints& hints) {
  return FailureJudge(failure, hints).run();
}

}  // namespace memplan
