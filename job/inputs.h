#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/data_type.h"
#include "core/expr.h"
#include "core/int_set.h"

namespace memplan {

/// Arithmetic over the names of a model's dimensions, such as "past + seq". It has a meaning only beside that model.
using Formula = std::string;

template <typename T>
using Named = std::vector<std::pair<std::string, T>>;

/// The first entry with this name, or the list's end.
auto findNamed(auto& list, std::string_view name) {
  return std::ranges::find_if(list, [&](const auto& entry) { return entry.first == name; });
}

/// Any height of a box with any width of the same box.
struct Resolutions {
  struct Sides {
    IntSet heights;
    IntSet widths;
  };
  std::vector<Sides> boxes;  ///< Empty where none are given.

  Sides hull() const;
  /// 1 where the sides lie in some box.
  Expr allow(Expr height, Expr width) const;
};

/// One of the two is set.
struct AxisSize {
  IntSet values;
  Formula formula;

  bool operator==(const AxisSize&) const = default;
};

/// Of an input whose value steers the graph: a range, which makes it one more dimension, or else its elements.
struct InputValue {
  IntSet range;
  std::vector<Formula> elements;  ///< One for each, or one for all.
};

struct AssumedOutput {
  DataType type = DataType::Undefined;
  std::vector<Formula> shape;
};

/// What the user says of the model's inputs.
struct InputRequest {
  Resolutions res;
  Named<AxisSize> dims;
  Named<std::vector<IntSet>> shapes;
  Named<InputValue> values;
  std::vector<Formula> where;
  Named<Formula> bounds;         ///< The most that a data-dependent size or value can be.
  Named<AssumedOutput> assumed;  ///< Outputs of unknown operators.
  bool trustDeclared = false;    ///< Unknown operators give the shapes that the file declares.
  Named<int64_t> atMost;         ///< Upper ends that advice puts on dimensions.
  /// Batches up to this are judged. Without it: the largest that fits, or all of the batch's own range.
  std::optional<int64_t> batch;
  /// A batch dimension with no range of its own runs to limits::kBatch, so that the largest can be found.
  bool searchBatch = false;
  /// Shapes to be evaluated. A dimension with no range takes the span of these.
  std::vector<Named<int64_t>> points;
  std::string pointFlag = "--run";  ///< For messages.

  bool hasValue(std::string_view input) const;
};

}  // namespace memplan
