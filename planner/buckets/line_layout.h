#pragma once

#include "planner/buckets/layout.h"

namespace memplan {

/// Splits sorted values into runs, each charged at the cost of its last value. An exact dynamic program, in time
/// linear in the values for each number of runs.
class LineSplitter {
 public:
  /// One weight and one cost for each value. Costs must not fall.
  LineSplitter(const std::vector<double>& weights, std::vector<double> costs);

  /// Allows one more run, from none at the start.
  void addRun();
  /// The last value of each run, ascending. Fewer runs are used where they cost no more.
  std::vector<size_t> ends() const;

 private:
  std::vector<double> weightBefore_;
  std::vector<double> costs_;
  std::vector<double> best_;  ///< For each number of leading values.
  /// For each number of runs, where the last one starts, by the value that it ends at. Starts never fall, so they are
  /// kept in unary: true moves the start on, and false the end.
  std::vector<std::vector<bool>> starts_;
};

/// The optimal layout for each count up to `most`, where there is one width. It ends where more buckets save nothing.
std::vector<Layout> lineLayouts(const LayoutProblem& problem, size_t most);

}  // namespace memplan
