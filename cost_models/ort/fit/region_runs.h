#pragma once

#include "cost_models/ort/fit/trial_runs.h"
#include "cost_models/ort/fit/workspace_choice.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {

/// The runs that one pre-sized region must hold: a shape, and what each kernel takes of its workspace. Where they are
/// too many to list, these are a sample and the hardest that a climb from it finds.
class RegionRuns {
 public:
  RegionRuns(const OrtRuntime& runtime, const FitQuestion& question);

  /// They are all that can happen.
  bool areAll() const { return areAll_; }
  int64_t mostLive() const { return mostLive_; }
  int64_t directBytes() const { return directBytes_; }
  size_t replays() const { return replays_; }
  /// How much further than the hardest of the sample a run may spread, to judge by how few come near to it.
  int64_t untriedSpread() const { return untriedSpread_; }

  /// Adds as many runs again, on the way from the hardest to harder ones.
  void climb();
  /// With no room beside the region, a run that outgrows it fails. That run is tried first at the next size.
  bool holdIn(int64_t region) { return firstHoldIn(runs_.size(), region); }
  /// Quicker: only the part that is likeliest to fail.
  bool hardestHoldIn(int64_t region);

 private:
  struct Run {
    Point shape;
    TrialRuns::Sizes sizes;
    std::vector<int64_t> envelopes;  ///< Of the workspaces, which end `sizes`.
    int64_t spread = 0;              ///< How far into an endless region it reaches.
  };

  Run runAt(const Point& shape, WorkspaceChoice workspace);
  WorkspaceChoice anyWorkspace();
  Run varied(const Run& run);
  Arena regionOf(int64_t bytes) const;
  bool replay(const Run& run, const Arena& region);
  void measureSpread(Run& run);
  void sortBySpread();
  bool firstHoldIn(size_t count, int64_t region);
  bool neighboursHoldIn(const Arena& region);

  const OrtRuntime& runtime_;
  bool isGlance_;
  TrialRuns trials_;
  ShapeDraws draws_;
  std::minstd_rand random_;
  size_t firstWorkspace_;
  size_t sampleSize_;
  Arena endless_;
  Arena scratch_;
  std::vector<Run> runs_;
  size_t failedCount_ = 0;  ///< The first of `runs_` have outgrown some size, the latest first.
  bool areAll_ = false;
  int64_t mostLive_ = 0;
  int64_t directBytes_ = 0;
  int64_t untriedSpread_ = 0;
  size_t replays_ = 0;
};

}  // namespace memplan
