#pragma once

#include <cstdint>

namespace memplan {

/// A kernel's own copy of a weight in another layout, which it takes from the arena once all the weights are loaded.
struct RepackedWeight {
  int64_t bytes = 0;
  bool dropsOriginal = false;  ///< Nothing else needs the weight after this copy.
};

}  // namespace memplan
