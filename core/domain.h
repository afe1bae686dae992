#pragma once

#include <string>
#include <vector>

#include "core/evaluator.h"
#include "core/int_set.h"

namespace memplan {

enum class AxisRole : uint8_t { Other, Batch, Height, Width };

/// "batch", "height", "width", or "" for Other.
std::string_view nameOf(AxisRole role);

/// A size that the caller of the model chooses.
struct Dimension {
  std::string name;
  /// Every name that flags may use for it: `name`, the file's own names, and INPUT[AXIS].
  std::vector<std::string> aliases;
  AxisRole role = AxisRole::Other;
  IntSet values;
  Expr symbol;  ///< A constant where the model was imported for one value.
};

/// A set of input shapes: a set of values for each dimension, less the points that break a constraint.
struct Domain {
  std::vector<Dimension> dimensions;
  std::vector<Expr> constraints;

  std::optional<size_t> find(AxisRole role) const;
  /// Throws BadInput, which names `flag` and the dimensions that there are.
  size_t indexOf(std::string_view alias, std::string_view flag) const;
  /// Not for a domain with an empty dimension.
  Box box() const;
  bool contains(const Point& point) const;
  /// This domain with one dimension narrowed to `range`.
  Domain within(size_t dimension, Interval range) const;
  /// "batch=2,height=450", as --run takes it.
  std::string format(const Point& point) const;
};

}  // namespace memplan
