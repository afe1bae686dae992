#pragma once

#include "bench/adversary/shape_samples.h"

/// What a runtime's allocator holds over a range of shapes. Reserved memory is monotone in nothing, so this is a
/// search.
namespace memplan {

/// A failure within this many runs is one of fragmentation, even where memory decays.
constexpr size_t kShortOrderRuns = 10;

/// Runs in one process, in order, and how the last one ended.
struct RunOrder {
  std::vector<Point> shapes;
  size_t variant = 0;
  int64_t regionBytes = 0;
  std::vector<RunOutcome> outcomes;  ///< One for each shape.

  /// Of an order that fails.
  bool isLeak(const Runtime& runtime) const { return runtime.decays(variant) && shapes.size() > kShortOrderRuns; }
};

struct ReservedResult {
  int64_t bytes = 0;  ///< The most found, weights included.
  bool fails = false;
  RunOrder order;  ///< The one that fails, or else the one that reserves most.
  size_t ordersTried = 0;
  size_t runsTried = 0;
  /// Every shape was replayed and their order cannot matter, so nothing rests on the search.
  bool exhaustive = false;
  /// A long order that fails only in the versions whose memory decays, where that was not held against the least batch.
  std::optional<RunOrder> leak;
  bool mayGrowOn = false;  ///< There was no limit, and decay may take it past `bytes`.
  bool isFilledByDecay = false;

  /// Makes the next run of `tried`, and keeps that order if it is the worst so far. False where the run fails.
  bool tryRun(Process& process, const SizedRun& run, RunOrder& tried);
};

/// How long a search is.
struct Effort {
  size_t percent = 100;  ///< Of the usual; 0 for a glance.

  static const Effort Quick, Full;
  auto operator<=>(const Effort&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm of version 14
};
inline constexpr Effort Effort::Quick = {0};
inline constexpr Effort Effort::Full = {100};

/// How many runs of this program a search may replay.
size_t affordableRuns(const AllocationProgram& program, Effort effort);

/// For a runtime with history: growing orders, repeats, shuffles and long lives, and then an exploration.
/// `hint` is an order that failed on a larger domain, or null.
ReservedResult searchOrders(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort,
                            const RunOrder* hint);
/// For a runtime that wants one region: a size that holds every shape tried, replayed at that very size.
ReservedResult searchRegion(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort);
/// Whether a region of this size, beside `outsideBytes` of weights and the like, holds the shapes that it would try.
bool regionHolds(const Runtime& runtime, ShapeSamples& samples, int64_t outsideBytes, int64_t regionBytes);
/// As searchRegion, for these shapes. Unless they are `exhaustive`, it adds a margin, and tries some `others` if given.
ReservedResult findRegion(const Runtime& runtime, std::vector<const SizedRun*> runs, bool exhaustive, int64_t capacity,
                          ShapeSamples* others = nullptr);
/// Whichever of these suits the runtime; without history, each shape alone.
ReservedResult searchReserved(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort,
                              const RunOrder* hint);

/// Every shape if the effort allows, else the worst, its neighbours and a spread of others; the heaviest first.
std::vector<const SizedRun*> heavyShapes(ShapeSamples& samples, size_t count, bool& exhaustive);

/// Replays `order.shapes` in a new process and fills `order.outcomes`, up to the first failure.
void replayOrder(const Runtime& runtime, const ProgramSizer& sizer, int64_t capacity, RunOrder& order);

}  // namespace memplan
