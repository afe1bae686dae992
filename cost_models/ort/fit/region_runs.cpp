#include "cost_models/ort/fit/region_runs.h"

#include <cmath>
#include <numeric>

namespace memplan {
namespace {

/// The requests and releases of one sweep over the sample, and the bounds on its runs.
constexpr size_t kSweepWork = 1'000'000;
constexpr size_t kLeastSweepRuns = 300;
constexpr size_t kMostSweepRuns = 2000;
constexpr size_t kGlanceRuns = 24;
/// Climbs start from this many runs, since one alone ends on the nearest hill.
constexpr size_t kClimbs = 8;
/// The hardest are one run in this many.
constexpr size_t kHardestShare = 4;
/// The likeliest runs to need more lie near this many that last outgrew a smaller size.
constexpr size_t kRecentFailures = 6;
/// Where rare runs spread far, rarer ones spread further: by this share of the gap between the hardest of the sample
/// and the one that a tenth of it passes. That is for the least sample; a larger one leaves less unseen.
constexpr double kUntriedShareOfTail = 1.0 / 3;
constexpr size_t kTailShare = 10;
/// A varied run has sizes up to this share away.
constexpr double kShapeReach = 0.25;

int64_t scaled(int64_t bytes, double share) { return static_cast<int64_t>(static_cast<double>(bytes) * share); }

size_t sampleSizeOf(const FitQuestion& question, size_t runLength) {
  const size_t usual = std::clamp(kSweepWork / (runLength + 1), kLeastSweepRuns, kMostSweepRuns);
  return std::max(question.isGlance() ? kGlanceRuns : usual * question.effort, question.ranges.size());
}

}  // namespace

RegionRuns::RegionRuns(const OrtRuntime& runtime, const FitQuestion& question)
    : runtime_(runtime),
      isGlance_(question.isGlance()),
      trials_(runtime),
      draws_(question.ranges),
      firstWorkspace_(runtime.sizer().distinctSizes().size()),
      sampleSize_(sampleSizeOf(question, trials_.length())),
      endless_(regionOf(kInfinity / 8)),
      scratch_({}) {
  const auto all = listShapes(question.ranges, 3 * sampleSize_);
  areAll_ = all && runtime.program().workspaces.empty();
  for (const Point& shape : all.value_or(std::vector<Point>())) runs_.push_back(runAt(shape, {}));
  for (size_t i = 0; !areAll_ && i < sampleSize_; ++i) {
    const Point shape = draws_.next();
    runs_.push_back(runAt(shape, i < question.ranges.size() ? WorkspaceChoice() : anyWorkspace()));
  }
  for (const Run& run : runs_) directBytes_ = std::max(directBytes_, trials_.directBytes(run.sizes));
  for (const ShapeRange& range : question.ranges)
    mostLive_ = std::max(mostLive_, trials_.liveBytes(runAt(range.heaviest, {}).sizes));
  if (areAll_ || isGlance_) return;
  for (Run& run : runs_) measureSpread(run);
  sortBySpread();
  const double unseen = std::sqrt(static_cast<double>(kLeastSweepRuns) / static_cast<double>(sampleSize_));
  untriedSpread_ = scaled(runs_.front().spread - runs_[runs_.size() / kTailShare].spread, kUntriedShareOfTail * unseen);
}

RegionRuns::Run RegionRuns::runAt(const Point& shape, WorkspaceChoice workspace) {
  Run run{shape, trials_.requestsFor(runtime_.sizer().distinctAt(shape))};
  const auto workspaces = llvm::MutableArrayRef<int64_t>(run.sizes).drop_front(firstWorkspace_);
  run.envelopes = workspaces.vec();
  workspace.applyTo(workspaces, random_);
  return run;
}

WorkspaceChoice RegionRuns::anyWorkspace() {
  constexpr size_t kRunsForOneThatRises = 8;
  return random_() % kRunsForOneThatRises == 0 ? WorkspaceChoice{WorkspaceChoice::Shares::LargestRise}
                                               : WorkspaceChoice::drawn(random_);
}

/// Another shape with the same shares of workspace, or other shares for a kernel or two, mostly the large ones.
RegionRuns::Run RegionRuns::varied(const Run& run) {
  constexpr double kShareOfOtherShapes = 0.4;
  constexpr double kChangedKernels = 2;
  // One draw in five is the whole envelope.
  constexpr double kOverWhole = 1.25;
  const double total = std::accumulate(run.envelopes.begin(), run.envelopes.end(), 0.0);
  if (total == 0 || draws_.fraction() < kShareOfOtherShapes) {
    const double reach = kShapeReach * draws_.fraction();
    Run other = runAt(draws_.around(run.shape, reach * draws_.fraction()), {});
    for (size_t i = 0, at = firstWorkspace_; i < run.envelopes.size(); ++i, ++at)
      if (run.sizes[at] < run.envelopes[i])
        other.sizes[at] =
            scaled(other.sizes[at], static_cast<double>(run.sizes[at]) / static_cast<double>(run.envelopes[i]));
    return other;
  }
  Run other = run;
  for (size_t i = 0; i < run.envelopes.size(); ++i)
    if (draws_.fraction() * total < kChangedKernels * static_cast<double>(run.envelopes[i]))
      other.sizes[firstWorkspace_ + i] = scaled(run.envelopes[i], std::min(kOverWhole * draws_.fraction(), 1.0));
  return other;
}

Arena RegionRuns::regionOf(int64_t bytes) const {
  ArenaConfig config = runtime_.session().settings.arena;
  config.limit = kInfinity;
  Arena arena(config, Arena::rounded(bytes));
  arena.presize(bytes);
  return arena;
}

bool RegionRuns::replay(const Run& run, const Arena& region) {
  ++replays_;
  scratch_ = region;
  return trials_.run(scratch_, run.sizes, {});
}

void RegionRuns::measureSpread(Run& run) { run.spread = replay(run, endless_) ? trials_.highWater() : kInfinity; }

void RegionRuns::sortBySpread() {
  std::ranges::stable_sort(runs_.begin() + static_cast<ptrdiff_t>(failedCount_), runs_.end(), std::greater(),
                           &Run::spread);
}

/// A run that strands much is rare among drawn ones, but small changes lead to it. Its spread is only a guide: in a
/// region that ends, best fit also takes from the tail, and may do better or worse.
void RegionRuns::climb() {
  for (size_t start = 0; start < kClimbs; ++start) {
    // The latest to fail and those that spread most take turns.
    size_t best = start / 2 + (start % 2 == 0 ? 0 : std::min(failedCount_, runs_.size() - kClimbs));
    for (size_t step = 0; step < sampleSize_ / kClimbs; ++step) {
      measureSpread(runs_.emplace_back(varied(runs_[best])));
      if (runs_.back().spread >= runs_[best].spread) best = runs_.size() - 1;
    }
  }
  sortBySpread();
}

bool RegionRuns::hardestHoldIn(int64_t region) {
  return firstHoldIn(areAll_ || isGlance_ ? runs_.size() : runs_.size() / kHardestShare, region);
}

bool RegionRuns::firstHoldIn(size_t count, int64_t region) {
  const Arena empty = regionOf(region);
  const auto end = runs_.begin() + static_cast<ptrdiff_t>(count);
  const auto failed = std::find_if(runs_.begin(), end, [&](const Run& run) { return !replay(run, empty); });
  if (failed == end) return areAll_ || isGlance_ || neighboursHoldIn(empty);
  if (failed - runs_.begin() >= static_cast<ptrdiff_t>(failedCount_)) ++failedCount_;
  std::rotate(runs_.begin(), failed, failed + 1);
  return false;
}

bool RegionRuns::neighboursHoldIn(const Arena& region) {
  for (size_t i = 0; failedCount_ > 0 && i < sampleSize_ / 2; ++i) {
    Run run = varied(runs_[i % std::min(failedCount_, kRecentFailures)]);
    if (replay(run, region)) continue;
    measureSpread(run);
    runs_.insert(runs_.begin(), std::move(run));
    ++failedCount_;
    return false;
  }
  return true;
}

}  // namespace memplan
