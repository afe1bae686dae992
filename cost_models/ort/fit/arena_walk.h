#pragma once

#include "cost_models/ort/ort_runtime.h"

namespace memplan {

struct WalkResult {
  bool holds = true;
  int64_t reservedBytes = 0;
  size_t states = 0;
  size_t runs = 0;
  /// Shapes that lead about the same way to the failure, or else to the state that holds most. Only a replay tells how
  /// they really fare. Empty for a glance.
  std::vector<Point> shapes;
  size_t variant = 0;
};

struct WalkOptions {
  /// It holds memory back for what it passes over. Without that, it serves only to find an order that really fails.
  bool isCautious = true;
  bool blocksLeak = false;  ///< The caller has set aside all that they can leak.
};

/// Orders of shapes are countless, but the states of an arena are few: between runs it is only its regions and the size
/// of the next, and regions only accumulate. So this tries every kind of run in every state, and holds if none fails.
///
/// It is no proof: shapes are a grid, small buffers are left out, and one arena stands for all that are nearly equal to
/// it.
WalkResult walkArena(const OrtRuntime& runtime, const FitQuestion& question, WalkOptions options);

}  // namespace memplan
