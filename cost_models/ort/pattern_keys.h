#pragma once

#include "core/graph.h"
#include "cost_models/fit.h"

namespace memplan {

/// The first run with some key records a memory pattern, and every later run with that key holds the pattern's block.
/// A key is the XOR of all dimensions of all inputs, so different shapes often share one.
class PatternKeys {
 public:
  /// Which blocks a run can meet.
  enum class Sharing : uint8_t {
    None,    ///< Only its own: no two shapes share a key.
    OneKey,  ///< That of the process's first run: all shapes share one key.
    Any,     ///< That of any shape, as far as is known.
  };

  explicit PatternKeys(const Graph& graph);

  int64_t at(const Point& shape) const;
  Sharing sharingIn(const std::vector<ShapeRange>& ranges) const;
  /// A bound on the number of different keys.
  int64_t countIn(const std::vector<ShapeRange>& ranges) const;
  /// The nearest shape to `shape`, in one dimension, that has this key; if that is one of the ranges'.
  std::optional<Point> nearestWith(int64_t key, const Point& shape, const std::vector<ShapeRange>& ranges) const;

 private:
  Evaluator dimensions_;  ///< Those that occur an odd number of times; the others cancel.
};

}  // namespace memplan
