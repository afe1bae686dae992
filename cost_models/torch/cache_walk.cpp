#include "cost_models/torch/cache_walk.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "cost_models/shapes/ladders.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {
namespace {

/// Lighter runs than the top octave's cannot pin more than the heaviest, but the segments of the next two still matter.
constexpr int kCacheRungsPerOctave = 4;
constexpr int kCacheOctaves = 3;
/// The iterations of a walk, as requests and releases, and the bounds on their number.
constexpr size_t kCacheWalkWork = 1'000'000;
constexpr size_t kLeastCacheStates = 96;
constexpr size_t kMostCacheStates = 600;
constexpr size_t kGlanceCacheStates = 8;
/// For the states that were not tried: one part in this many of what a run pins beyond the weights.
constexpr int64_t kUntriedStatesShare = 32;

class CacheWalker {
 public:
  CacheWalker(const TorchProcess& loaded, const AllocatorSettings& settings, const ProgramSizer& sizer,
              const FitQuestion& question)
      : loaded_(loaded),
        settings_(settings),
        sizer_(sizer),
        question_(question),
        grid_(question.ranges, sizer, {kCacheRungsPerOctave * std::max(question.effort, 1), kCacheOctaves}),
        draws_(question.ranges),
        weightBytes_(sizer.program().weightBytes()) {}

  CacheWalk run() && {
    const bool isOneShape = listShapes(question_.ranges, 1).has_value();
    const size_t usual =
        std::clamp(kCacheWalkWork / (sizer_.program().events.size() + 1), kLeastCacheStates, kMostCacheStates);
    const size_t count =
        std::max(question_.isGlance() ? kGlanceCacheStates : usual * question_.effort, question_.ranges.size());
    for (; walk_.states < count && walk_.neededBytes <= question_.capacity; ++walk_.states) {
      const bool isPlain = walk_.states < question_.ranges.size();
      const ShapeRange& range = question_.ranges[walk_.states % question_.ranges.size()];
      if (isPlain || isOneShape) {
        tryState({range.heaviest, {}, range.heaviest, isPlain ? 1 : draws_.fraction()});
        if (isOneShape && sizer_.program().workspaces.empty()) return ++walk_.states, std::move(walk_);
      } else {
        // Half of the states are new, and half vary the worst so far in one respect.
        tryState(walk_.states % 2 == 0 ? varied(worst_)
                                       : State{anyShape(), anyCache(), heavyShape(range), workspaceShare()});
      }
    }
    return std::move(walk_);
  }

 private:
  struct State {
    Point first;  ///< The process's first run, which places the optimizer's state and cuBLAS's workspace for good.
    std::vector<int64_t> cached;
    Point runner;
    double workspaceShare = 1;
  };

  const Rung& anyRung() {
    return grid_.rungs[static_cast<size_t>(draws_.fraction() * static_cast<double>(grid_.rungs.size()))];
  }
  Point anyShape() { return draws_.fraction() < 0.5 ? anyRung().shape : draws_.next(); }
  Point heavyShape(const ShapeRange& range) { return draws_.fraction() < 0.5 ? range.heaviest : draws_.next(); }
  double workspaceShare() { return std::min(2 * draws_.fraction(), 1.0); }

  /// The segments that one shape leaves: all, the largest alone, or those above some size.
  std::vector<int64_t> anyCache() {
    if (settings_.expandableSegments) return {};
    std::vector<int64_t> sizes;
    for (const int64_t bytes : sizer_.distinctAt(anyShape()))
      if (bytes > CachingAllocator::kSmallRequestBytes)
        sizes.push_back(CachingAllocator::segmentBytesFor(settings_, CachingAllocator::rounded(settings_, bytes)));
    llvm::sort(sizes);
    if (sizes.empty()) return sizes;
    const double kind = draws_.fraction();
    const double least = static_cast<double>(sizes.back()) * (kind < 0.4   ? 1
                                                              : kind < 0.7 ? std::exp2(-5 * draws_.fraction())
                                                                           : 0);
    std::erase_if(sizes, [&](int64_t bytes) { return static_cast<double>(bytes) < least; });
    return sizes;
  }

  State varied(State state) {
    constexpr double kReach = 0.1;
    const double choice = draws_.fraction();
    if (choice < 0.3) {
      state.first = choice < 0.15 ? anyShape() : draws_.around(state.first, kReach);
    } else if (choice < 0.6 && !settings_.expandableSegments) {
      state.cached = anyCache();
    } else {
      state.runner = draws_.around(state.runner, kReach * draws_.fraction());
    }
    return state;
  }

  void iterate(TorchProcess& process, const Point& shape, double workspaceShare) {
    SizedRun run = sizer_.at(shape);
    for (int64_t& bytes : run.workspaceBytes) bytes = static_cast<int64_t>(static_cast<double>(bytes) * workspaceShare);
    RunOutcome outcome;
    process.iterate(run, outcome);
    ++walk_.runs;
  }

  void tryState(State state) {
    TorchProcess process = loaded_;
    iterate(process, state.first, state.workspaceShare);
    // Under pressure, what the first run cached may be gone.
    if (walk_.states % 4 > 1) process.allocator().emptyCache();
    process.allocator().assumeCached(state.cached);
    iterate(process, state.runner, state.workspaceShare);
    const int64_t pinned = process.allocator().peakPinnedBytes();
    const int64_t needed = pinned + (pinned - weightBytes_) / kUntriedStatesShare;
    if (needed <= walk_.neededBytes) return;
    walk_.neededBytes = needed;
    walk_.shapes = {state.first, state.runner};
    worst_ = std::move(state);
  }

  const TorchProcess& loaded_;
  const AllocatorSettings& settings_;
  const ProgramSizer& sizer_;
  const FitQuestion& question_;
  Ladders grid_;
  ShapeDraws draws_;
  int64_t weightBytes_;
  State worst_;
  CacheWalk walk_;
};

}  // namespace

CacheWalk walkCache(const TorchProcess& loaded, const AllocatorSettings& settings, const ProgramSizer& sizer,
                    const FitQuestion& question) {
  return CacheWalker(loaded, settings, sizer, question).run();
}

}  // namespace memplan
