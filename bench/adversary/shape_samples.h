#pragma once

#include "bench/adversary/shape_source.h"
#include "bench/adversary/target.h"
#include "core/shape_set.h"

namespace memplan::adversary {

/// Draws shapes from a range.
class ShapeSamples final : public ShapeSource {
 public:
  /// `worst` has the most live bytes.
  ShapeSamples(const Domain& domain, const Point& worst, const ProgramSizer& sizer);

  bool contains(const Point& shape) const override { return shapes_.contains(shape); }
  Point worstShape() override { return worst_; }
  Point heavyShape() override;
  Point anyShape() override;
  Point nudged(Point shape, double share) override;
  int64_t batchOf(const Point& shape) const override { return batch_ ? shape[*batch_] : 1; }
  Point withBatch(Point shape, int64_t batch) const override;

  const SizedRun& worst() { return sized(worst_); }
  /// Every shape, if there are at most `most`.
  std::optional<std::vector<const SizedRun*>> all(size_t most);
  /// Shapes that grow evenly toward the worst, which is the last. The batch grows with them, or stays full.
  std::vector<const SizedRun*> ladder(size_t rungs, bool growsBatch);
  /// Each dimension is drawn from the top `share` of its range. Most draws have a full batch.
  const SizedRun& draw(double share);
  /// The nearest to `point`, which may lie outside the domain, after each size but the batch has moved by up to
  /// `share`.
  const SizedRun& around(Point point, double share);
  /// A shape about `share` smaller than `first` in each dimension, with the same key in the runtime's pattern cache.
  const SizedRun* collidingWith(const SizedRun& first, double share, const Target& runtime);

 private:
  Point near(const Point& target) const { return shapes_.near(target).value_or(worst_); }
  Point drawn(double share, bool anyBatch);

  ShapeSet shapes_;
  Box box_;
  Point worst_;
  std::optional<size_t> batch_;
};

}  // namespace memplan::adversary
