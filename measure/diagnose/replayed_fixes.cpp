#include "measure/diagnose/replayed_fixes.h"

#include <fmt/core.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <numeric>
#include <utility>

#include "cost_models/torch/allocator/caching_allocator.h"

namespace memplan {
namespace {

/// The recorded requests, made of another allocator.
class TraceReplayer {
 public:
  TraceReplayer(const History& history, const AllocatorSettings& settings, int64_t capacity)
      : history_(history),
        allocator_(settings, {.capacity = capacity}),
        held_(history.blocks.size()),
        emptiesAsRecorded_(capacity == kInfinity) {
    for (size_t b = 0; b < held_.size() && history.blocks[b].allocatedAt == History::kNever; ++b) allocate(b);
  }

  void play(size_t e) {
    const SnapshotEvent& event = history_.device->events[e];
    const size_t block = history_.blockOf[e];
    if (event.action == SnapshotEvent::Action::Allocate) allocate(block);
    if (event.action == SnapshotEvent::Action::Free && block != History::kNever) free(block);
    if (event.action == SnapshotEvent::Action::OutOfMemory) allocator_.free(request(event.bytes, event.stream));
    // One emptying is recorded as a run of releases. Under a capacity the allocator decides that itself.
    const bool releases = event.action == SnapshotEvent::Action::Release;
    if (releases && emptiesAsRecorded_ && !wasReleasing_) allocator_.emptyCache();
    wasReleasing_ = releases;
  }

  void allocate(size_t block) {
    held_[block] = request(history_.blocks[block].requestBytes, history_.blocks[block].stream);
  }
  void free(size_t block) { allocator_.free(std::exchange(held_[block], CachingAllocator::kNoBlock)); }
  CachingAllocator& allocator() { return allocator_; }
  bool hasFailed() const { return hasFailed_; }

 private:
  CachingAllocator::BlockId request(int64_t bytes, uint32_t stream) {
    // After one failure the answer is known, and each further one would search the whole cache.
    const CachingAllocator::BlockId block =
        hasFailed_ ? CachingAllocator::kNoBlock : allocator_.allocate(bytes, stream);
    hasFailed_ = block == CachingAllocator::kNoBlock;
    return block;
  }

  const History& history_;
  CachingAllocator allocator_;
  std::vector<CachingAllocator::BlockId> held_;
  bool emptiesAsRecorded_;
  bool wasReleasing_ = false;
  bool hasFailed_ = false;
};

class FixSearch {
 public:
  FixSearch(const History& history, const Steps& steps, const AllocatorSettings& settings,
            std::optional<int64_t> capacity)
      : history_(history), steps_(steps), settings_(settings), capacity_(capacity), events_(history.device->events) {
    for (size_t s = 0; s < steps.count(); ++s) {
      const auto [low, high] = std::minmax_element(history.allocated.begin() + steps.starts[s],
                                                   history.allocated.begin() + steps.starts[s + 1] + 1);
      swings_.push_back(*high - std::max(*low, history.allocated[steps.starts[s + 1]]));
    }
  }

  std::vector<Fix> run(bool leaks) && {
    const auto asRecorded = [&](TraceReplayer& replayer) { playRange(replayer, 0, events_.size()); };
    baseline_ = std::min(history_.peakReserved(), replay(settings_, kInfinity, asRecorded).second);
    if (leaks) {
      // Any other change would only put the failure off.
      consider("drop or move to the host what each step keeps", settings_,
               [&](TraceReplayer& r) { playWithoutLeak(r); });
      if (fixes_.empty()) fixes_.push_back({"drop or move to the host what each step keeps"});
      return std::move(fixes_);
    }
    if (!settings_.expandableSegments) {
      consider("expandable_segments:True", settings_.with({{"expandable_segments", "True"}}), asRecorded);
      for (const char* megabytes : {"128", "512"})
        consider(fmt::format("max_split_size_mb:{}", megabytes), settings_.with({{"max_split_size_mb", megabytes}}),
                 asRecorded);
    }
    if (swings_.size() > 2 && std::ranges::min(swings_) < std::ranges::max(swings_) / 10 * 9) {
      consider("run the largest batch first", settings_, [&](TraceReplayer& r) { playLargestFirst(r); });
      for (const size_t buckets : {1, 4})
        if (buckets < swings_.size())
          consider(buckets == 1 ? "pad every batch to the largest" : "pad to 4 buckets", settings_,
                   [&](TraceReplayer& r) { playPadded(r, buckets); });
    }
    std::ranges::stable_sort(fixes_, {}, &Fix::reservedBytes);
    return std::move(fixes_);
  }

 private:
  using Play = llvm::function_ref<void(TraceReplayer&)>;

  /// Whether it held, and the peak.
  std::pair<bool, int64_t> replay(const AllocatorSettings& settings, int64_t capacity, Play play) const {
    TraceReplayer replayer(history_, settings, capacity);
    play(replayer);
    return {!replayer.hasFailed(), replayer.allocator().peakReservedBytes()};
  }

  void consider(std::string change, const AllocatorSettings& settings, Play play) {
    const auto [held, peak] = replay(settings, capacity_.value_or(kInfinity), play);
    if (held && (capacity_ || peak < baseline_ - baseline_ / 50))
      fixes_.push_back({std::move(change), peak, capacity_ ? std::optional(true) : std::nullopt});
  }

  static void playRange(TraceReplayer& replayer, size_t first, size_t end) {
    for (size_t e = first; e < end; ++e) replayer.play(e);
  }

  /// Whether the event is about a block that lives only within step `s`.
  bool isLocal(size_t e, size_t s) const {
    if (history_.blockOf[e] == History::kNever) return false;
    const History::Block& block = history_.blocks[history_.blockOf[e]];
    return block.allocatedAt != History::kNever && block.allocatedAt >= steps_.starts[s] &&
           block.freedAt < steps_.starts[s + 1];
  }
  void playLocals(TraceReplayer& replayer, size_t s) const {
    for (size_t e = steps_.starts[s]; e < steps_.starts[s + 1]; ++e)
      if (isLocal(e, s)) replayer.play(e);
  }
  void playOthers(TraceReplayer& replayer, size_t s, bool frees) const {
    for (size_t e = steps_.starts[s]; e < steps_.starts[s + 1]; ++e)
      if (!isLocal(e, s) && (events_[e].action == SnapshotEvent::Action::Free) == frees) replayer.play(e);
  }

  /// After the first step, which loads the weights.
  void playLargestFirst(TraceReplayer& replayer) const {
    playOthers(replayer, 0, /*frees=*/false);
    playLocals(replayer, std::ranges::max_element(swings_) - swings_.begin());
    playLocals(replayer, 0);
    playOthers(replayer, 0, /*frees=*/true);
    playRange(replayer, steps_.starts[1], events_.size());
  }

  /// Each step makes the short-lived requests of the largest step in its bucket.
  void playPadded(TraceReplayer& replayer, size_t buckets) const {
    std::vector<size_t> bySwing(swings_.size());
    std::iota(bySwing.begin(), bySwing.end(), 0);
    std::ranges::stable_sort(bySwing, {}, [&](size_t s) { return swings_[s]; });
    std::vector<size_t> paddedTo(swings_.size());
    for (size_t rank = 0; rank < bySwing.size(); ++rank)
      paddedTo[bySwing[rank]] = bySwing[((rank * buckets / bySwing.size() + 1) * bySwing.size() - 1) / buckets];
    std::vector<int> plays(swings_.size());
    for (size_t s = 0; s < swings_.size(); ++s) {
      playOthers(replayer, s, /*frees=*/false);
      // After a few repeats a shape reserves nothing new, and one long step among many would take quadratic time.
      constexpr int kTellingRepeats = 8;
      if (plays[paddedTo[s]]++ < kTellingRepeats || s + 1 == swings_.size()) playLocals(replayer, paddedTo[s]);
      playOthers(replayer, s, /*frees=*/true);
    }
  }

  /// What outlives the next step is freed there, apart from what the first two steps made.
  void playWithoutLeak(TraceReplayer& replayer) const {
    for (size_t s = 0; s < steps_.count(); ++s) {
      playRange(replayer, steps_.starts[s], steps_.starts[s + 1]);
      for (size_t e = s > 2 ? steps_.starts[s - 1] : 0; s > 2 && e < steps_.starts[s]; ++e)
        if (events_[e].action == SnapshotEvent::Action::Allocate) replayer.free(history_.blockOf[e]);
    }
  }

  const History& history_;
  const Steps& steps_;
  const AllocatorSettings& settings_;
  std::optional<int64_t> capacity_;
  const std::vector<SnapshotEvent>& events_;
  std::vector<int64_t> swings_;  ///< By step: what it takes and gives back.
  int64_t baseline_ = 0;
  std::vector<Fix> fixes_;
};

}  // namespace

Diagnosis::Replay checkReplay(const History& history, const AllocatorSettings& settings) {
  Diagnosis::Replay result{.startsEmpty = history.reserved.front() == 0};
  TraceReplayer replayer(history, settings, kInfinity);
  int64_t recorded = 0;
  for (size_t e = 0; e < history.blockOf.size(); ++e) {
    const SnapshotEvent& event = history.device->events[e];
    if (event.action == SnapshotEvent::Action::Reserve) {
      replayer.allocator().placeNextSegmentAt(event.address);
      recorded = saturatingAdd(recorded, event.bytes);
    }
    const int64_t taken = replayer.allocator().takenBytes();
    if (event.action != SnapshotEvent::Action::OutOfMemory) replayer.play(e);
    if (event.action != SnapshotEvent::Action::Allocate || recorded == 0) continue;
    ++result.reservations;
    result.reproduced += replayer.allocator().takenBytes() - taken == std::exchange(recorded, 0) ? 1 : 0;
  }
  return result;
}

std::vector<Fix> replayFixes(const History& history, const Steps& steps, const AllocatorSettings& settings,
                             std::optional<int64_t> capacity, bool leaks) {
  return FixSearch(history, steps, settings, capacity).run(leaks);
}

}  // namespace memplan
