#include "cost_models/torch/cache_walk.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numeric>

#include "cost_models/shapes/ladders.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {
namespace {

/// The segments of runs under 1/8 of the heaviest are too small to matter.
constexpr Ladders::Spacing kCacheSpacing = {.rungsPerOctave = 2, .octaves = 3};
/// The requests and releases of a walk, and the bounds on its states. A million take about 30 ms.
constexpr size_t kCacheWalkWork = 1'500'000;
constexpr size_t kLeastCacheStates = 128;
constexpr size_t kMostCacheStates = 12'000;
/// A glance tries one state in this many. So does a walk of expandable segments, whose cache plays no part.
constexpr size_t kGlanceShare = 12;
constexpr size_t kExpandableShare = 4;
/// For the states that were not tried: one part in this many of what a run pins beyond the weights.
constexpr int64_t kUntriedStatesShare = 16;
constexpr int64_t kUntriedExpandableShare = 32;
/// Where a few segments are most of it, a climb can miss a good part of one. So the margin is at least this part.
constexpr int64_t kUntriedSegmentShare = 4;
/// Earlier runs decide where expandable segments put a tensor, and each of the few at a peak can pin a page more. So
/// their margin is at least this many pages, up to this part of a small run.
constexpr int64_t kUntriedPages = 6;
constexpr int64_t kMostPagesShare = 4;
/// A run leaves as many segments of a size as it has tensors alive. A larger run reuses most, and fills the device
/// before there are half as many again; or, of its largest few, this many more.
constexpr int64_t kSpareSegments = 5;
/// While it still gains, a walk goes on to this many times the states up to its last gain, and its usual length.
constexpr size_t kPatience = 3;
constexpr size_t kMostExtension = 6;
/// One part in this many counts as a gain.
constexpr int64_t kLeastGain = 100;
/// A climb from one state ends after this many steps without a gain.
constexpr size_t kStepsWithoutGain = 60;
/// The small pool is set aside only where it holds under one part in this many of a run.
constexpr int64_t kMostSetAsideShare = 16;

class CacheWalker {
 public:
  CacheWalker(const TorchProcess& loaded, const AllocatorSettings& settings, const ProgramSizer& sizer,
              const FitQuestion& question)
      : loaded_(loaded),
        settings_(settings),
        sizer_(sizer),
        question_(question),
        grid_(question.ranges, sizer, kCacheSpacing),
        draws_(question.ranges),
        isOneShape_(listShapes(question.ranges, 1).has_value()) {
    for (const Rung& rung : grid_.rungs) largestSegment_ = std::max(largestSegment_, segmentFor(rung.largestBytes));
    for (const ShapeRange& range : hasCache() ? question.ranges : std::vector<ShapeRange>())
      countSupply(sizer.at(range.heaviest));
    if (hasCache() && sizer.program().events.size() * kLeastCacheStates > kCacheWalkWork) setSmallPoolAside();
  }

  CacheWalk run() && {
    const size_t count = stateCount();
    State best;
    size_t stale = 0;
    const auto goesOn = [&] {
      return walk_.states < count ||
             (!question_.isGlance() && walk_.states < std::min(kPatience * lastGain_, kMostExtension * count));
    };
    for (; goesOn() && walk_.neededBytes <= question_.capacity; ++walk_.states) {
      const bool isPlain = walk_.states < question_.ranges.size();
      // A quarter of the states are new, and the rest vary the best of late in one respect.
      State state = isPlain ? plainState(question_.ranges[walk_.states].heaviest)
                    : draws_.fraction() < 0.25 || stale > kStepsWithoutGain ? newState()
                                                                            : varied(best);
      tryState(state);
      const bool restarts = stale > kStepsWithoutGain;
      stale = state.pinnedBytes > best.pinnedBytes || restarts ? 0 : stale + 1;
      if (state.pinnedBytes >= best.pinnedBytes || restarts) best = std::move(state);
    }
    return std::move(walk_);
  }

 private:
  using Cache = std::vector<CachingAllocator::AssumedSegments>;
  struct State {
    /// After the process's first run, which places the optimizer's state and cuBLAS's workspace for good.
    std::shared_ptr<const TorchProcess> started;
    Point first;
    Cache cache;
    std::shared_ptr<const SizedRun> runner;
    int64_t pinnedBytes = 0;
  };

  size_t stateCount() const {
    if (isOneShape_ && sizer_.program().workspaces.empty()) return 1;
    size_t count =
        std::clamp(kCacheWalkWork / (sizer_.program().events.size() + 1), kLeastCacheStates, kMostCacheStates);
    if (!hasCache()) count /= kExpandableShare;
    return std::max(question_.isGlance() ? count / kGlanceShare : count * question_.effort, question_.ranges.size());
  }

  /// Whether earlier runs can have left segments of other sizes.
  bool hasCache() const { return !settings_.expandableSegments && !isOneShape_; }
  int64_t segmentFor(int64_t bytes) const {
    return CachingAllocator::segmentBytesFor(settings_,
                                             CachingAllocator::rounded(settings_, std::max<int64_t>(bytes, 1)));
  }
  bool chance(double probability) { return draws_.fraction() < probability; }
  size_t below(size_t count) { return static_cast<size_t>(draws_.fraction() * static_cast<double>(count)); }
  Point anyShape() { return chance(0.5) ? grid_.rungs[below(grid_.rungs.size())].shape : draws_.next(); }
  Point heavyShape() { return chance(0.5) ? question_.ranges[below(question_.ranges.size())].heaviest : draws_.next(); }

  std::shared_ptr<const SizedRun> sized(const Point& shape, double workspaceShare) const {
    auto run = std::make_shared<SizedRun>(sizer_.at(shape));
    for (const BufferId buffer : setAside_) run->bufferBytes[buffer] = 0;
    for (int64_t& bytes : run->workspaceBytes)
      bytes = static_cast<int64_t>(static_cast<double>(bytes) * workspaceShare);
    return run;
  }
  std::shared_ptr<const SizedRun> withAnyWorkspace(const Point& shape) {
    return sized(shape, std::min(2 * draws_.fraction(), 1.0));
  }

  void start(State& state, const SizedRun& first, bool keepsCache) {
    auto process = std::make_shared<TorchProcess>(loaded_);
    RunOutcome outcome;
    process->iterate(first, outcome);
    ++walk_.runs;
    if (!keepsCache) process->allocator().emptyCache();
    state.started = std::move(process);
    state.first = first.point;
  }

  /// A long program spends most of a walk in the small pool, which lends nothing to the large one and holds little.
  /// So the buffers that are always small are replayed once, alone, and what they pin at most counts at every state.
  void setSmallPoolAside() {
    SizedRun small = sizer_.at(question_.ranges.front().heaviest);
    const int64_t beyondWeights = small.peakLiveBytes - weightBytes_;
    for (const ShapeRange& range : llvm::drop_begin(question_.ranges))
      std::ranges::transform(small.bufferBytes, sizer_.at(range.heaviest).bufferBytes, small.bufferBytes.begin(),
                             std::ranges::max);
    std::vector<BufferId> buffers;
    for (BufferId buffer = 0; buffer < small.bufferBytes.size(); ++buffer) {
      int64_t& bytes = small.bufferBytes[buffer];
      bytes = bytes <= CachingAllocator::kSmallRequestBytes ? bytes : 0;
      if (bytes > 0) buffers.push_back(buffer);
    }
    std::ranges::fill(small.workspaceBytes, 0);
    TorchProcess process = loaded_;
    const int64_t before = process.allocator().reservedBytes();
    const int64_t pinned = process.run(small).peakReservedBytes - before;
    if (pinned > beyondWeights / kMostSetAsideShare) return;
    setAside_ = std::move(buffers);
    setAsideBytes_ = pinned;
  }

  void countSupply(const SizedRun& run) {
    const std::vector<Event>& events = sizer_.program().events;
    for (size_t level = 0; level < supply_.size(); ++level) {
      const int64_t least = (largestSegment_ >> (level / 2)) / (level % 2 == 0 ? 4 : 6) * 3;
      int64_t alive = std::ranges::any_of(run.workspaceBytes, [&](int64_t bytes) { return bytes >= least; }) ? 1 : 0;
      for (const Event& event : events) {
        if (run.bufferBytes[event.buffer] >= least) alive += event.allocates ? 1 : -1;
        supply_[level] = std::max(supply_[level], alive + alive / 2 + kSpareSegments);
      }
    }
  }

  /// Cut to as many segments as a few runs can leave.
  Cache withinSupply(Cache cache) const {
    std::ranges::sort(cache, std::greater(), &CachingAllocator::AssumedSegments::bytes);
    int64_t total = 0;
    for (CachingAllocator::AssumedSegments& segments : cache) {
      const double level = 2 * std::log2(static_cast<double>(largestSegment_) / static_cast<double>(segments.bytes));
      const int64_t supply = supply_[std::min(static_cast<size_t>(std::max(level, 0.0)), supply_.size() - 1)];
      total += segments.count = std::min(segments.count, supply - total);
    }
    std::erase_if(cache, [](const CachingAllocator::AssumedSegments& segments) { return segments.count <= 0; });
    return cache;
  }

  State plainState(const Point& shape) {
    State state{.runner = sized(shape, 1)};
    start(state, *state.runner, /*keepsCache=*/true);
    return state;
  }

  State newState() {
    State state{.runner = withAnyWorkspace(heavyShape())};
    start(state, *withAnyWorkspace(anyShape()), chance(0.3));
    if (!hasCache()) return state;
    if (chance(0.3)) state.cache = {anySegments()};
    for (size_t shapes = state.cache.empty() ? 1 + below(3) : 0; shapes > 0; --shapes)
      llvm::append_range(state.cache, leftBy(anyShape()));
    return state;
  }

  /// One, two or any number of one size; mostly near the largest, which wastes most.
  CachingAllocator::AssumedSegments anySegments() {
    constexpr double kOctavesDown = 6;
    const double share = std::exp2(-kOctavesDown * std::pow(draws_.fraction(), 2));
    return {segmentFor(static_cast<int64_t>(static_cast<double>(largestSegment_) * share)),
            chance(0.5) ? kInfinity : 1 + static_cast<int64_t>(below(2))};
  }

  /// A segment wastes most where it is just too small for the last of the tensors that would share it.
  int64_t awkwardSegmentFor(const SizedRun& run) {
    constexpr size_t kMostSharing = 3;
    constexpr int64_t kSegmentStep = 2 * kMiB;
    int64_t bytes = 0;
    for (size_t count = 1 + below(kMostSharing); count > 0; --count) bytes += anyRequestOf(run);
    return std::min(segmentFor(bytes - kSegmentStep), segmentFor(largestSegment_ - kSegmentStep));
  }

  /// Each is as likely as it is large.
  int64_t anyRequestOf(const SizedRun& run) {
    const auto requests = llvm::concat<const int64_t>(run.bufferBytes, run.workspaceBytes);
    double left = draws_.fraction() * std::accumulate(requests.begin(), requests.end(), 0.0);
    for (const int64_t bytes : requests)
      if ((left -= static_cast<double>(bytes)) < 0) return bytes;
    return 0;
  }

  /// A few, or any number, of each of the larger segments that this shape leaves.
  Cache leftBy(const Point& shape) {
    const std::vector<int64_t> sizes = sizer_.distinctAt(shape);
    const int64_t least = anySegments().bytes / 4;
    const int64_t count = chance(0.3) ? kInfinity : 1 + static_cast<int64_t>(below(3));
    Cache cache;
    for (const int64_t bytes : sizes)
      if (bytes > std::max(least, CachingAllocator::kSmallRequestBytes)) cache.push_back({segmentFor(bytes), count});
    return cache;
  }

  State varied(State state) {
    constexpr double kReach = 0.15;
    Cache& cache = state.cache;
    const double choice = draws_.fraction() * (hasCache() ? 1 : 0.3);
    if (choice < 0.1) {
      start(state, *withAnyWorkspace(chance(0.5) ? anyShape() : draws_.around(state.first, kReach)), chance(0.3));
    } else if (choice < 0.3) {
      state.runner = withAnyWorkspace(draws_.around(state.runner->point, kReach * draws_.fraction()));
    } else if (choice < 0.6 || cache.empty()) {
      cache.push_back(anySegments());
      if (chance(0.5)) cache.back().bytes = awkwardSegmentFor(*state.runner);
    } else if (choice < 0.75) {
      cache.erase(cache.begin() + static_cast<ptrdiff_t>(below(cache.size())));
    } else if (choice < 0.85) {
      cache[below(cache.size())].bytes = awkwardSegmentFor(*state.runner);
    } else {
      int64_t& bytes = cache[below(cache.size())].bytes;
      const double factor = 1 + 2 * kReach * (2 * draws_.fraction() - 1);
      bytes = std::min(segmentFor(static_cast<int64_t>(static_cast<double>(bytes) * factor)), largestSegment_);
    }
    return state;
  }

  int64_t marginFor(int64_t beyondWeights) const {
    if (hasCache()) return std::max(beyondWeights / kUntriedStatesShare, largestSegment_ / kUntriedSegmentShare);
    const int64_t pages =
        isOneShape_ ? 0 : std::min(kUntriedPages * settings_.largeSegmentBytes, beyondWeights / kMostPagesShare);
    return std::max(beyondWeights / kUntriedExpandableShare, pages);
  }

  void tryState(State& state) {
    TorchProcess process = *state.started;
    process.allocator().assumeCached(withinSupply(state.cache));
    RunOutcome outcome;
    process.iterate(*state.runner, outcome);
    ++walk_.runs;
    state.pinnedBytes = process.allocator().peakPinnedBytes() + setAsideBytes_;
    const int64_t beyondWeights = state.pinnedBytes - weightBytes_;
    const int64_t needed = state.pinnedBytes + marginFor(beyondWeights);
    if (needed <= walk_.neededBytes) return;
    if (needed - walk_.neededBytes > beyondWeights / kLeastGain) lastGain_ = walk_.states;
    walk_.neededBytes = needed;
    walk_.shapes = {state.first, state.runner->point};
  }

  const TorchProcess& loaded_;
  const AllocatorSettings& settings_;
  const ProgramSizer& sizer_;
  const FitQuestion& question_;
  Ladders grid_;
  ShapeDraws draws_;
  bool isOneShape_;
  int64_t weightBytes_ = sizer_.program().weightBytes();
  int64_t largestSegment_ = 0;
  /// The most segments of a size or more that the cache can have, by half octaves down from the largest.
  std::array<int64_t, 16> supply_{};
  std::vector<BufferId> setAside_;
  int64_t setAsideBytes_ = 0;
  size_t lastGain_ = 0;
  CacheWalk walk_;
};

}  // namespace

CacheWalk walkCache(const TorchProcess& loaded, const AllocatorSettings& settings, const ProgramSizer& sizer,
                    const FitQuestion& question) {
  return CacheWalker(loaded, settings, sizer, question).run();
}

}  // namespace memplan
