#include <fmt/core.h>

#include <map>

#include "measure/diagnose/causes.h"
#include "measure/diagnose/replayed_fixes.h"

namespace memplan {
namespace {

class SnapshotDiagnoser {
 public:
  SnapshotDiagnoser(const Snapshot& snapshot, History history, const DiagnosisHints& hints)
      : snapshot_(snapshot),
        hints_(hints),
        history_(std::move(history)),
        events_(history_.device->events),
        steps_(findSteps(history_)) {
    result_ = {.source = "a PyTorch memory snapshot",
               .doubts = snapshot.notes,
               .device = history_.device->index,
               .peakAllocatedBytes = history_.peakAllocated(),
               .peakReservedBytes = history_.peakReserved(),
               .capacityBytes = hints.capacityBytes};
    for (size_t e = 0; e < events_.size(); ++e)
      if (events_[e].action == SnapshotEvent::Action::OutOfMemory) failedAt_ = e;
  }

  Diagnosis run() && {
    const int64_t leaked = lookForLeak();
    failedAt_ ? explainTheFailure(leaked) : explainTheGap();
    if (result_.findings.empty()) {
      result_.findings.push_back({Cause::None, fmt::format("nothing is amiss: {} was reserved for {} of tensors",
                                                           formatBytes(*result_.peakReservedBytes),
                                                           formatBytes(*result_.peakAllocatedBytes))});
    }
    if (std::ranges::count(events_, SnapshotEvent::Action::Allocate, &SnapshotEvent::action) == 0) {
      result_.doubts.push_back(
          fmt::format("It has no trace, so it cannot show a leak or a failure; {}.", kRecordSnapshot));
      return std::move(result_);
    }
    AllocatorSettings settings = snapshot_.settings;
    settings.expandableSegments = history_.device->isExpandable;
    settings.memoryFraction = 1;
    result_.replay = checkReplay(history_, settings);
    result_.fixes = replayFixes(history_, steps_, settings, failedAt_ ? result_.capacityBytes : std::nullopt,
                                result_.findings.front().cause == Cause::Retained);
    if (identity_ == RequestIdentity::Parameter) result_.fixes.push_back({kParameterRemedy});
    if (failedAt_ && result_.fixes.empty())
      result_.fixes.push_back({"smaller inputs or batches: no setting of the allocator avoids the failure"});
    if (!result_.replay->startsEmpty)
      result_.doubts.emplace_back(
          "The trace starts in mid-run, so replays start from the live tensors, tightly packed.");
    drawTimeline();
    return std::move(result_);
  }

 private:
  void locate(Diagnosis::Finding& finding, size_t event) const {
    if (steps_.count() > 1) finding.step = steps_.of(event) + 1;
    finding.site = snapshot_.sites[events_[event].site];
  }

  /// Returns the bytes that it has taken.
  int64_t lookForLeak() {
    std::vector<StepLevels> levels;
    for (size_t s = 0; s < (failedAt_ ? steps_.of(*failedAt_) + 1 : steps_.count()); ++s) {
      const auto [low, high] = std::minmax_element(
          history_.allocated.begin() + steps_.starts[s],
          history_.allocated.begin() + std::min(steps_.starts[s + 1], failedAt_.value_or(SIZE_MAX)) + 1);
      levels.push_back({*low, *high});
    }
    const std::optional<Leak> leak = findLeak(levels);
    if (!leak) {
      if (levels.size() < 5 && !events_.empty() &&
          (failedAt_ || history_.allocated.back() > 2 * history_.allocated.front()))
        result_.doubts.emplace_back(
            "It has too few steps to tell a leak from what one step needs; record five or more.");
      return 0;
    }
    // The layers of one forward pass under autograd also rise and fall, but they keep most of what they take.
    const StepLevels& usual = levels[levels.size() / 2];
    if (steps_.areGuessed) {
      result_.doubts.emplace_back(
          "With no stacks or optimizer marks, one long forward pass can look like a leak; record with stacks to be "
          "sure.");
      if (leak->bytesPerStep > (usual.peakBytes - usual.floorBytes) / 3) return 0;
    }
    reportLeak(*leak, {std::ssize(levels), std::ranges::max(levels, {}, &StepLevels::peakBytes).peakBytes},
               failedAt_.has_value(), result_);
    result_.findings.back().site = siteThatKeepsMost(steps_.starts[leak->firstStep], steps_.starts[levels.size() - 1]);
    // A leak that was under way when the trace starts may have taken all that is there.
    return history_.allocated.front() > 0 && leak->firstStep <= 2 ? levels.back().floorBytes : leak->totalBytes;
  }

  std::string siteThatKeepsMost(size_t first, size_t last) const {
    std::map<uint32_t, int64_t> kept = {{0, 0}};
    for (const History::Block& block : history_.blocks)
      if (block.allocatedAt >= first && block.allocatedAt < last && block.freedAt > last)
        kept[block.site] = saturatingAdd(kept[block.site], block.bytes);
    return snapshot_.sites[std::ranges::max_element(kept, {}, [](const auto& entry) { return entry.second; })->first];
  }

  void explainTheFailure(int64_t leaked) {
    const SnapshotEvent& event = events_[*failedAt_];
    const int64_t allocated = history_.allocated[*failedAt_];
    const Failure failure{event.bytes, allocated, std::max<int64_t>(history_.reserved[*failedAt_] - allocated, 0),
                          event.address};
    result_.capacityBytes = failure.capacityBytes();
    result_.failedRequest = {std::max<int64_t>(event.bytes - 511, 1), event.bytes};
    result_.planSetting = {"torch", !history_.device->stepTimes.empty()};
    if (hints_.identify) identity_ = hints_.identify({*result_.failedRequest});
    Diagnosis::Finding finding = explainFailure(failure);
    locate(finding, *failedAt_);
    if (finding.cause == Cause::None && leaked > 0) return;
    // Whichever took the most memory comes first.
    const int64_t taken = finding.cause == Cause::Fragmentation ? failure.strandedBytes : failure.requestBytes;
    result_.findings.insert(taken > leaked ? result_.findings.begin() : result_.findings.end(), std::move(finding));
  }

  void explainTheGap() {
    const int64_t allocated = *result_.peakAllocatedBytes;
    const int64_t reserved = *result_.peakReservedBytes;
    if (hasLargeGap(allocated, reserved)) {
      const size_t grown = std::ranges::max_element(history_.reserved) - history_.reserved.begin();
      const int64_t stranded = history_.strandedBytes(grown > 0 ? grown - 1 : 0);
      Diagnosis::Finding finding = explainCache(allocated, reserved);
      const bool hadRoom = grown == 0 || stranded >= events_[grown - 1].bytes;
      if (hadRoom && stranded > (reserved - allocated) / 2 && stranded > reserved / 3) {
        finding = {Cause::Fragmentation,
                   fmt::format("memory grew to {} while {} lay unused in gaps between live tensors",
                               formatBytes(reserved), formatBytes(stranded))};
      }
      if (grown > 0) locate(finding, std::min(grown, events_.size() - 1));
      result_.findings.push_back(std::move(finding));
    }
    const auto largest = std::ranges::max_element(history_.blocks, {}, &History::Block::bytes);
    if (largest == history_.blocks.end() || largest->bytes < std::max(kGiB, allocated / 2)) return;
    result_.findings.push_back(
        {Cause::LargeTensor,
         fmt::format("one tensor of {} is most of the peak of {}", formatBytes(largest->bytes), formatBytes(allocated)),
         {},
         snapshot_.sites[largest->site]});
    if (largest->allocatedAt != History::kNever) locate(result_.findings.back(), largest->allocatedAt);
  }

  void drawTimeline() {
    constexpr size_t kMoments = 1500;
    const size_t span = events_.size() / kMoments + 1;
    for (size_t first = 0; first < events_.size(); first += span) {
      Moment& moment =
          result_.timeline.emplace_back(Moment{fmt::format("event {}, step {}", first, steps_.of(first) + 1)});
      int64_t largest = *result_.peakReservedBytes / 50;
      for (size_t e = first; e < std::min(first + span, events_.size()); ++e) {
        moment.allocatedBytes = std::max(moment.allocatedBytes, history_.allocated[e + 1]);
        moment.reservedBytes = std::max(moment.reservedBytes, history_.reserved[e + 1]);
        const bool fails = events_[e].action == SnapshotEvent::Action::OutOfMemory;
        if (!fails && (events_[e].action != SnapshotEvent::Action::Reserve || events_[e].bytes <= largest)) continue;
        largest = fails ? kInfinity : events_[e].bytes;
        moment.mark = fmt::format("{} {} {}", fails ? "out of memory for" : "grows by", formatBytes(events_[e].bytes),
                                  snapshot_.sites[events_[e].site]);
      }
    }
  }

  const Snapshot& snapshot_;
  const DiagnosisHints& hints_;
  History history_;
  const std::vector<SnapshotEvent>& events_;
  Steps steps_;
  std::optional<size_t> failedAt_;
  RequestIdentity identity_ = RequestIdentity::NoModel;
  Diagnosis result_;
};

}  // namespace

Diagnosis diagnoseSnapshot(std::string_view bytes, const DiagnosisHints& hints) {
  const Snapshot snapshot = parseSnapshot(bytes);
  std::optional<History> fullest;
  int64_t most = -1;
  for (const DeviceSnapshot& device : snapshot.devices) {
    History history = reconstructHistory(device, snapshot.settings);
    if (history.peakReserved() <= most) continue;
    most = history.peakReserved();
    fullest = std::move(history);
  }
  return SnapshotDiagnoser(snapshot, std::move(*fullest), hints).run();
}

}  // namespace memplan
