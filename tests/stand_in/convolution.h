#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace stand_in {

using Sizes = std::vector<int64_t>;

inline int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

/// One call to cuDNN, as its descriptors give it. Shapes have the channels second, whatever their order in memory.
struct Convolution {
  enum Type : uint8_t { kFloat32 = 0, kFloat64 = 1, kFloat16 = 2, kBFloat16 = 9 };
  enum Pass : uint8_t { kForward, kBackwardData, kBackwardFilter };

  Type type = kFloat32;
  Pass pass = kForward;
  Sizes input, filter, output, strides, dilations;
  bool channelsLast = false;
  bool padsUnevenly = false;
  bool asksHeuristicB = false;

  int64_t width() const { return type == kFloat32 ? 4 : type == kFloat64 ? 8 : 2; }
};

/// The bytes that the first engine asks for, and the first that needs no TF32.
struct Workspace {
  int64_t usual = 0;
  int64_t withoutTf32 = 0;
};

/// A runtime would take an error from cuDNN for the model's fault, or try another engine.
[[noreturn]] inline void giveUp(const char* why) {
  std::fprintf(stderr, "stand-in cuDNN: %s\n", why);
  std::abort();
}

}  // namespace stand_in
