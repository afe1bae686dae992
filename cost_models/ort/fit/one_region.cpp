// In one pre-sized region everything merges again after each run, so history drops out. But fit is not monotone in the
// region's size, since its unused tail takes part in best fit. So each shape is replayed at the very size that is
// named.
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "core/error.h"
#include "core/limits.h"
#include "cost_models/ort/fit/ort_fit.h"
#include "cost_models/ort/fit/trial_runs.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {
namespace {

/// The requests and releases of one sweep over the shapes, and the bounds on its runs.
constexpr size_t kSweepWork = 1'500'000;
constexpr size_t kLeastSweepRuns = 200;
constexpr size_t kMostSweepRuns = 3000;
constexpr size_t kGlanceRuns = 24;
/// Each size that is tried is larger than the last by one part in this many.
constexpr int64_t kRegionStep = 64;
/// Shapes that were not tried get one part in this many over the first size that holds.
constexpr int64_t kUntriedMargin = 50;
/// A runtime's own limit can rule out every size, so the search ends at this many times the live bytes.
constexpr int64_t kMostSlack = 64;

int64_t growRegion(int64_t bytes, int64_t oneIn) {
  if (bytes > limits::kBytes) throw Overflow();
  return roundUp(bytes + bytes / oneIn + 1, bytes < 64 * kMiB ? 64 * kKiB : kMiB);
}

class RegionSearch {
 public:
  RegionSearch(const OrtRuntime& runtime, const FitQuestion& question)
      : runtime_(runtime), question_(question), trials_(runtime), draws_(question.ranges), arena_({}) {
    const size_t usual = std::clamp(kSweepWork / (trials_.length() + 1), kLeastSweepRuns, kMostSweepRuns);
    count_ = std::max(question.isGlance() ? kGlanceRuns : usual * question.effort, question.ranges.size());
    const auto all = listShapes(question.ranges, 2 * count_);
    fit_ = {.method = Fit::Method::Region, .exhaustive = all && runtime.program().workspaces.empty()};
    for (const Point& shape : all.value_or(std::vector<Point>())) add(shape, /*variesWorkspace=*/false);
    for (size_t i = 0; !fit_.exhaustive && i < count_; ++i) add(draws_.next(), i >= question.ranges.size());
    for (const Run& run : runs_) directBytes_ = std::max(directBytes_, trials_.directBytes(run.sizes));
    for (const ShapeRange& range : question.ranges)
      mostLive_ =
          std::max(mostLive_, trials_.liveBytes(trials_.requestsFor(runtime.sizer().distinctAt(range.heaviest))));
  }

  Fit run() && {
    const int64_t outside = runtime_.program().weightBytes() + directBytes_;
    const int64_t limit = runtime_.session().settings.arena.limit;
    const int64_t room = std::min(question_.capacity - outside, limit - runtime_.program().weightBytes());
    largest_ = std::min(room / 256 * 256, saturatingMul(mostLive_ + kMiB, kMostSlack));
    fit_.regionBytes = question_.regionBytes ? *question_.regionBytes : leastRegion();
    fit_.holds =
        fit_.regionBytes <= room && (question_.regionBytes ? holdsWithRoomToSpare() : fit_.regionBytes <= largest_);
    fit_.reservedBytes = outside + fit_.regionBytes;
    fit_.leastCapacity = fit_.reservedBytes;
    if (fit_.holds && !question_.isGlance())
      fit_.order = replayOrder(runtime_, {.regionBytes = fit_.regionBytes}, {question_.ranges.front().heaviest});
    return std::move(fit_);
  }

 private:
  struct Run {
    Point shape;
    TrialRuns::Sizes sizes;
  };

  /// A kernel may take any part of its workspace, and a hole that is just too small for the next tensor wastes most.
  void add(const Point& shape, bool variesWorkspace) {
    Run& run = runs_.emplace_back(Run{shape, trials_.requestsFor(runtime_.sizer().distinctAt(shape))});
    if (!variesWorkspace) return;
    const double kind = draws_.fraction();
    for (size_t i = runtime_.sizer().distinctSizes().size(); i < run.sizes.size(); ++i) {
      const double draw = draws_.fraction();
      const double share = kind < 0.25   ? 1
                           : kind < 0.5  ? std::round(2 * draw) / 2
                           : kind < 0.75 ? std::sqrt(draw)
                                         : draw;
      run.sizes[i] = static_cast<int64_t>(static_cast<double>(run.sizes[i]) * share);
    }
  }

  /// With no room beside the region, a run that outgrows it fails. That run is tried first at the next size.
  bool holds(int64_t region) {
    ArenaConfig config = runtime_.session().settings.arena;
    config.limit = kInfinity;
    Arena empty(config, Arena::rounded(region));
    empty.presize(region);
    ++fit_.states;
    for (auto run = runs_.begin(); run != runs_.end(); ++run) {
      ++fit_.runs;
      arena_ = empty;
      if (trials_.run(arena_, run->sizes, {})) continue;
      if (hardest_.empty() || hardest_.back() != run->shape) hardest_.push_back(run->shape);
      std::rotate(runs_.begin(), run, run + 1);
      return false;
    }
    return true;
  }

  int64_t firstThatHolds(int64_t region) {
    while (region <= largest_ && !holds(region)) region = growRegion(region, kRegionStep);
    return region;
  }

  /// The likeliest shapes to need more lie near those that outgrew the last smaller sizes.
  void addNeighboursOfHardest() {
    constexpr size_t kRecent = 4;
    constexpr double kReach = 0.25;
    for (size_t i = 0; i < count_ / 2 && !hardest_.empty(); ++i) {
      add(draws_.around(hardest_[hardest_.size() - 1 - i % std::min(hardest_.size(), kRecent)],
                        kReach * draws_.fraction()),
          true);
      std::swap(runs_[i + 1], runs_.back());
    }
  }

  int64_t leastRegion() {
    int64_t region = firstThatHolds(growRegion(mostLive_, kInfinity));
    // Where every shape is known, the last step may be short of a full one.
    if (fit_.exhaustive) return region > largest_ && largest_ > 0 && holds(largest_) ? largest_ : region;
    region = growRegion(region, kUntriedMargin);
    if (question_.isGlance() || region > largest_) return region;
    addNeighboursOfHardest();
    return firstThatHolds(region);
  }

  /// A size that was chosen for another model has no margin over this one's untried shapes, unless it is checked.
  bool holdsWithRoomToSpare() {
    if (!fit_.exhaustive && leastRegion() > fit_.regionBytes) return false;
    return holds(fit_.regionBytes);
  }

  const OrtRuntime& runtime_;
  const FitQuestion& question_;
  TrialRuns trials_;
  ShapeDraws draws_;
  Arena arena_;
  size_t count_ = 0;
  std::vector<Run> runs_;
  std::vector<Point> hardest_;
  int64_t mostLive_ = 0;
  int64_t directBytes_ = 0;
  int64_t largest_ = 0;
  Fit fit_;
};

}  // namespace

Fit fitInOneRegion(const OrtRuntime& runtime, const FitQuestion& question) {
  return RegionSearch(runtime, question).run();
}

}  // namespace memplan
