#pragma once

#include "bench/adversary/shape_samples.h"

/// A seeded search for an order of shapes that runs out of memory. It shares the allocators' models with the planner,
/// and nothing of how the planner judges them.
namespace memplan::adversary {

struct Attack {
  int64_t bytes = 0;  ///< The most reserved.
  bool fails = false;
  RunOrder order;  ///< The one that fails, or else the one that reserves most.
  size_t runsTried = 0;

  /// Makes the next run of `tried`, and keeps that order if it is the worst so far. False where the run fails.
  bool tryRun(Process& process, const SizedRun& run, RunOrder& tried);
};

/// How many runs of this program an attack may replay.
size_t affordableRuns(const AllocationProgram& program, size_t effort);

/// Growing orders, repeats, shuffles and long lives, and then an exploration; twice, with two seeds.
Attack attackWithOrders(const Target& runtime, ShapeSamples& samples, int64_t capacity, size_t effort);
/// For a pre-sized region: heavy and lopsided shapes, and a climb from the one that came closest to failing.
Attack attackRegion(const Target& runtime, ShapeSource& source, const ProcessSetup& setup, size_t effort);

}  // namespace memplan::adversary
