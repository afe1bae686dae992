#pragma once

#include <optional>
#include <random>

#include "planner/buckets/corner_grid.h"

namespace memplan {

/// Local search for a layout: each bucket in turn moves to the best corner of the whole grid.
/// Effort is counted in steps, not in time, so the answer is the same on every machine.
class CornerSearch {
 public:
  /// `cover` holds every cell, and so does every later `best`.
  CornerSearch(const CornerGrid& grid, std::vector<Corner> cover);

  void growTo(size_t count);
  /// Up to `times` times, moves a few buckets at random and descends again.
  void kick(int times);
  /// Descends from `corners`, and keeps the result if it is the best so far.
  void tryFrom(std::vector<Corner> corners);

  const std::vector<Corner>& best() const { return best_; }
  double bestCost() const { return bestCost_; }

 private:
  double costOf(const std::vector<Corner>& corners) const;
  std::optional<Corner> bestAddition(const std::vector<Corner>& corners);

  const CornerGrid& grid_;
  double penalty_ = 0;  ///< For a cell that no bucket holds: more than any whole layout costs.
  std::vector<Corner> best_;
  double bestCost_ = 0;
  std::minstd_rand random_;
  int64_t work_ = 0;
};

}  // namespace memplan
