// In one pre-sized region everything merges again after each run, so history drops out. But fit is not monotone in the
// region's size, since its unused tail takes part in best fit. So each shape is replayed at the very size that is
// named.
#include "core/error.h"
#include "core/limits.h"
#include "cost_models/ort/fit/ort_fit.h"
#include "cost_models/ort/fit/region_runs.h"

namespace memplan {
namespace {

/// Each size that is tried is larger than the last by one part in this many.
constexpr int64_t kRegionStep = 64;
/// The margin for the runs that were not tried is between one part in these many of the first size that holds.
constexpr int64_t kLeastMarginShare = 50;
constexpr int64_t kMostMarginShare = 12;
/// A runtime's own limit can rule out every size, so the search ends at this many times the live bytes.
constexpr int64_t kMostSlack = 64;

int64_t growRegion(int64_t bytes, int64_t oneIn) {
  if (bytes > limits::kBytes) throw Overflow();
  return roundUp(bytes + bytes / oneIn + 1, bytes < 64 * kMiB ? 64 * kKiB : kMiB);
}

class RegionSearch {
 public:
  RegionSearch(const OrtRuntime& runtime, const FitQuestion& question)
      : runtime_(runtime),
        question_(question),
        runs_(runtime, question),
        fit_{.method = Fit::Method::Region, .exhaustive = runs_.areAll()} {}

  Fit run() && {
    const int64_t outside = runtime_.program().weightBytes() + runs_.directBytes();
    const int64_t limit = runtime_.session().settings.arena.limit;
    const int64_t room = std::min(question_.capacity - outside, limit - runtime_.program().weightBytes());
    largest_ = std::min(room / 256 * 256, saturatingMul(runs_.mostLive() + kMiB, kMostSlack));
    fit_.regionBytes = question_.regionBytes ? *question_.regionBytes : leastRegion();
    fit_.holds =
        fit_.regionBytes <= room && (question_.regionBytes ? holdsWithRoomToSpare() : fit_.regionBytes <= largest_);
    fit_.runs = runs_.replays();
    fit_.reservedBytes = outside + fit_.regionBytes;
    fit_.leastCapacity = fit_.reservedBytes;
    if (fit_.holds && !question_.isGlance())
      fit_.order = replayOrder(runtime_, {.regionBytes = fit_.regionBytes}, {question_.ranges.front().heaviest});
    return std::move(fit_);
  }

 private:
  int64_t firstThatHolds(int64_t region, bool (RegionRuns::*holdIn)(int64_t)) {
    for (; region <= largest_; region = growRegion(region, kRegionStep)) {
      ++fit_.states;
      if ((runs_.*holdIn)(region)) break;
    }
    return region;
  }

  int64_t withMargin(int64_t region) const {
    const int64_t margin = std::clamp(runs_.untriedSpread(), region / kLeastMarginShare, region / kMostMarginShare);
    return growRegion(region + margin, kInfinity);
  }

  int64_t leastRegion() {
    int64_t region = firstThatHolds(growRegion(runs_.mostLive(), kInfinity), &RegionRuns::hardestHoldIn);
    // Where every shape is known, the last step may be short of a full one.
    if (fit_.exhaustive) return region > largest_ && largest_ > 0 && runs_.holdIn(largest_) ? largest_ : region;
    if (question_.isGlance() || withMargin(region) > largest_) return withMargin(region);
    runs_.climb();
    return firstThatHolds(withMargin(firstThatHolds(region, &RegionRuns::hardestHoldIn)), &RegionRuns::holdIn);
  }

  /// A size that was chosen for another model has no margin over this one's untried shapes, unless it is checked.
  bool holdsWithRoomToSpare() {
    const int64_t least = fit_.exhaustive ? 0 : leastRegion();
    if (least == fit_.regionBytes) return least <= largest_;
    return least < fit_.regionBytes && runs_.holdIn(fit_.regionBytes);
  }

  const OrtRuntime& runtime_;
  const FitQuestion& question_;
  RegionRuns runs_;
  int64_t largest_ = 0;
  Fit fit_;
};

}  // namespace

Fit fitInOneRegion(const OrtRuntime& runtime, const FitQuestion& question) {
  return RegionSearch(runtime, question).run();
}

}  // namespace memplan
