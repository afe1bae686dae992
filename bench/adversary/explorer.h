#pragma once

#include <stop_token>

#include "bench/adversary/attack.h"

namespace memplan {

struct Exploration {
  int64_t capacity = kInfinity;
  size_t runs = 0;
  bool limitsDecay = false;  ///< Where memory decays, only short orders are tried.
  std::vector<RunOrder> seeds;
  std::stop_token stop;
};

/// Whether the runtime tells enough of its processes for `explore`.
bool canExplore(const Runtime& runtime);

/// Most runs leave an allocator as it was, so a random order wastes them. This search keeps a copy of the process in
/// each new condition that it reaches, and goes on from those that came closest to failing. It adds to `result`.
void explore(const Runtime& runtime, ShapeSource& source, const Exploration& exploration, ReservedResult& result);

}  // namespace memplan
