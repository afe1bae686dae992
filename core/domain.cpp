#include "core/domain.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {

std::string_view nameOf(AxisRole role) {
  switch (role) {
    case AxisRole::Batch:
      return "batch";
    case AxisRole::Height:
      return "height";
    case AxisRole::Width:
      return "width";
    default:
      return "";
  }
}

std::optional<size_t> Domain::find(AxisRole role) const {
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (dimensions[i].role == role) return i;
  }
  return std::nullopt;
}

size_t Domain::indexOf(std::string_view alias, std::string_view flag) const {
  std::vector<std::string> names;
  names.reserve(dimensions.size());
  for (const Dimension& dimension : dimensions) names.push_back(dimension.name);
  if (const auto named = llvm::find(names, alias); named != names.end()) return named - names.begin();
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (llvm::is_contained(dimensions[i].aliases, alias)) return i;
  }
  throw BadInput(fmt::format("{}: unknown dimension {}; the model has {}{}", flag, quote(alias),
                             names.empty() ? "none that varies" : printable(join(names, ", ")),
                             suggestion(alias, names)));
}

Box Domain::box() const {
  Box result;
  for (const Dimension& dimension : dimensions) result.push_back(dimension.values.hull());
  return result;
}

bool Domain::contains(const Point& point) const {
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (!dimensions[i].values.contains(point[i])) return false;
  }
  return constraints.empty() || !llvm::is_contained(Evaluator(constraints).at(point), 0);
}

Domain Domain::within(size_t dimension, Interval range) const {
  Domain narrowed = *this;
  narrowed.dimensions[dimension].values = dimensions[dimension].values.within(range);
  return narrowed;
}

std::string Domain::format(const Point& point) const {
  std::vector<std::string> pieces;
  for (size_t i = 0; i < dimensions.size(); ++i) pieces.push_back(fmt::format("{}={}", dimensions[i].name, point[i]));
  return printable(join(pieces, ","));
}

}  // namespace memplan
