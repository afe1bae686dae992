#pragma once

#include <string>
#include <vector>

#include "core/evaluator.h"
#include "core/graph.h"

namespace memplan {

/// One input of a real run.
struct Feed {
  std::string name;
  DataType type = DataType::Undefined;
  std::vector<int64_t> shape;
  int64_t bytes = 0;
  /// Repeated until the tensor is full. Empty for zeros.
  std::string content;
};

/// What an integer or bool input holds where the plan says nothing. Zero is a safe index, and one a safe length.
enum class Filler : uint8_t { Zeros, Ones };

/// The model's inputs at `point`, with the values that --value gave.
/// Throws Undecided for an input that is a sequence.
std::vector<Feed> feedsAt(const Graph& graph, const Point& point, Filler filler);

}  // namespace memplan
