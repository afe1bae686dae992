#include "cost_models/torch/module.h"

#include <fnmatch.h>

#include <algorithm>

namespace memplan {

bool matchesAnyGlob(const std::vector<std::string>& globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return std::ranges::any_of(std::array{glob, "*." + glob, glob + ".*", "*." + glob + ".*"},
                               [&](const std::string& form) { return ::fnmatch(form.c_str(), name.c_str(), 0) == 0; });
  });
}

std::string_view repeatedLayerOf(std::string_view name) {
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::min(name.find_first_of("./", start), name.size());
    if (end > start && name.find_first_not_of("0123456789", start) >= end) return name.substr(0, end);
    start = end + 1;
  }
  return "";
}

}  // namespace memplan
