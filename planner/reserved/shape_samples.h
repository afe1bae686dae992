#pragma once

#include <map>

#include "core/program.h"
#include "cost_models/runtime.h"
#include "planner/shape_set.h"

namespace memplan {

/// The shapes that a search for reserved memory tries: seeded, so that every run tries the same ones.
class ShapeSamples {
 public:
  /// `worst` has the most live bytes.
  ShapeSamples(const Domain& domain, const Point& worst, const ProgramSizer& sizer);

  /// The same shapes, drawn in another sequence. It may be used on another thread.
  ShapeSamples reseeded() const {
    ShapeSamples other = *this;
    other.random_.seed(1);
    return other;
  }

  const ProgramSizer& sizer() const { return sizer_; }
  const SizedRun& worst() { return *sized(worst_); }
  /// Every shape, if there are at most `most`.
  std::optional<std::vector<const SizedRun*>> all(size_t most);
  /// Shapes that grow evenly toward the worst, which is the last. The batch grows with them, or stays full.
  std::vector<const SizedRun*> ladder(size_t rungs, bool growsBatch);
  /// Each dimension is drawn from the top `share` of its range. Most draws have a full batch.
  const SizedRun& draw(double share);
  /// One dimension is drawn from its whole range, and the others from near their tops. Sizes then change their order,
  /// and best fit its choices.
  const SizedRun& lopsided();
  /// The nearest to `point`, which may lie outside the domain, after each size but the batch has moved by up to
  /// `share`.
  const SizedRun& around(Point point, double share);
  /// A shape about `share` smaller than `first` in each dimension, with the same key in the runtime's layout cache.
  const SizedRun* collidingWith(const SizedRun& first, double share, const Runtime& runtime);

  /// Uniform from 0 to 1.
  double fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

 private:
  const SizedRun* sized(const Point& point);
  const SizedRun* sizedNear(const Point& target);

  ShapeSet shapes_;
  Box box_;
  Point worst_;
  std::optional<size_t> batch_;
  const ProgramSizer& sizer_;
  std::mt19937_64 random_{0};
  std::map<Point, SizedRun> runs_;
};

}  // namespace memplan
