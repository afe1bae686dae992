#pragma once

#include <map>
#include <random>

#include "core/program.h"

namespace memplan::adversary {

/// The shapes that a search for reserved memory tries: seeded, so that every run tries the same ones.
class ShapeSource {
 public:
  explicit ShapeSource(const ProgramSizer& sizer) : sizer_(sizer) {}
  virtual ~ShapeSource() = default;

  virtual bool contains(const Point& shape) const = 0;
  /// The one with the most live bytes.
  virtual Point worstShape() = 0;
  virtual Point heavyShape() = 0;
  /// Of any size, and at times with a short batch.
  virtual Point anyShape() = 0;
  /// One whose sizes differ from those of `shape` by up to about `share`, in either direction.
  virtual Point nudged(Point shape, double share) = 0;
  virtual int64_t batchOf(const Point& shape) const = 0;
  /// Or with the nearest batch that there is.
  virtual Point withBatch(Point shape, int64_t batch) const = 0;
  /// With `share` of its batch, rounded down, and then `extra` samples more.
  Point scaled(const Point& shape, double share, int64_t extra = 0) const {
    return withBatch(shape, static_cast<int64_t>(static_cast<double>(batchOf(shape)) * std::min(share, 1.0)) + extra);
  }

  const ProgramSizer& sizer() const { return sizer_; }
  /// It lives until `trim`.
  const SizedRun& sized(const Point& shape) {
    auto known = runs_.find(shape);
    if (known != runs_.end()) return known->second;
    SizedRun& run = runs_.emplace(shape, sizer_.at(shape)).first->second;
    if (!variesWorkspace_) return run;
    // As cuDNN does, it gives equal convolutions at one shape the same workspace.
    const uint64_t seed = random_();
    for (int64_t& bytes : run.workspaceBytes)
      bytes = bytes / 4 * static_cast<int64_t>((seed ^ bytes) * kMixer % 251 % 5);
    return run;
  }
  /// From now on, each kernel takes none, some or all of its workspace.
  void varyWorkspace() { variesWorkspace_ = true, runs_.clear(); }
  /// Ends the life of the runs given out, if they take much memory.
  void trim() {
    constexpr size_t kMostSizes = 500'000;
    if (!runs_.empty() && runs_.size() * (runs_.begin()->second.bufferBytes.size() + 32) > kMostSizes) runs_.clear();
  }

  /// Uniform from 0 to 1.
  double fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }
  size_t below(size_t count) { return random_() % count; }

 private:
  static constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;

  const ProgramSizer& sizer_;
  bool variesWorkspace_ = false;
  std::mt19937_64 random_{0};
  std::map<Point, SizedRun> runs_;
};

}  // namespace memplan::adversary
