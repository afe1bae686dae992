#pragma once

#include "planner/reserved/shape_samples.h"

/// What a runtime's allocator holds over a range of shapes. Reserved memory is monotone in nothing, so this is a
/// search.
namespace memplan {

/// Runs in one process, in order, and how the last one ended.
struct RunOrder {
  std::vector<Point> shapes;
  size_t variant = 0;
  int64_t regionBytes = 0;
  std::vector<RunOutcome> outcomes;  ///< One for each shape.
};

struct ReservedResult {
  int64_t bytes = 0;  ///< The most found, weights included.
  bool fails = false;
  RunOrder order;  ///< The one that fails, or else the one that reserves most.
  size_t ordersTried = 0;
  size_t runsTried = 0;
  /// Every shape was replayed and their order cannot matter, so nothing rests on the search.
  bool exhaustive = false;
};

enum class Effort : uint8_t { Quick, Full };

/// How many runs of this program a search may replay.
size_t affordableRuns(const AllocationProgram& program, Effort effort);

/// For a runtime with history: growing orders, repeats, collisions in its layout cache, shuffles and long lives.
/// `hint` is an order that failed on a larger domain, or null.
ReservedResult searchOrders(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort,
                            const RunOrder* hint);
/// For a runtime that wants one region: a size that holds every shape tried, replayed at that very size.
ReservedResult searchRegion(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort);
/// The same for these shapes. Unless they are `exhaustive`, it adds a margin, and tries some `others` if given.
ReservedResult findRegion(const Runtime& runtime, std::vector<const SizedRun*> runs, bool exhaustive, int64_t capacity,
                          ShapeSamples* others = nullptr);
/// Whichever of these suits the runtime; without history, each shape alone.
ReservedResult searchReserved(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort,
                              const RunOrder* hint);

/// Every shape if the effort allows, else the worst, its neighbours and a spread of others; the heaviest first.
std::vector<const SizedRun*> heavyShapes(ShapeSamples& samples, size_t count, bool& exhaustive);

/// Replays the worst order of a search that found no failure in the runtime's other variants, and keeps the worst.
void sweepVariants(const Runtime& runtime, const ProgramSizer& sizer, int64_t capacity, ReservedResult& result);

/// Replays `order.shapes` in a new process and fills `order.outcomes`, up to the first failure.
void replayOrder(const Runtime& runtime, const ProgramSizer& sizer, int64_t capacity, RunOrder& order);

}  // namespace memplan
