#pragma once

#include "bench/adversary/attack.h"

namespace memplan::adversary {

struct Exploration {
  int64_t capacity = kInfinity;
  size_t runs = 0;
  RunOrder seed;
};

/// Most runs leave an allocator as it was, so a random order wastes them. This search keeps a copy of the process in
/// each new condition that it reaches, and goes on from those that came closest to failing. It adds to `result`.
void explore(const Target& runtime, ShapeSource& source, const Exploration& exploration, Attack& result);

}  // namespace memplan::adversary
