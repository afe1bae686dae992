#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/domain.h"

/// The one question that a runtime answers: does its workload hold, for these shapes in any order, in this many bytes?
namespace memplan {

enum class Verdict : uint8_t { Fits, DoesNotFit, Undecided };

struct RunOutcome {
  int64_t reservedBytes = 0;      ///< Held from the driver after the run, weights included.
  int64_t peakReservedBytes = 0;  ///< The most held during it; higher where the runtime gives memory back.
  bool oom = false;               ///< A request failed, and the run was abandoned.
  /// The step whose request failed or, without a failure, made the largest new reservation; and that request.
  /// Empty where nothing was reserved, or where the weights did not fit.
  std::optional<uint32_t> step;
  int64_t requestBytes = 0;
  /// The largest share that a request took of the most it could have had. Past 1 it fails. 0 where that is not
  /// modelled.
  double strain = 0;
};

/// Runs in one process, in order, as its allocator really serves them.
struct RunOrder {
  std::vector<Point> shapes;
  size_t variant = 0;
  std::vector<RunOutcome> outcomes;  ///< One for each shape.

  bool fails() const { return !outcomes.empty() && outcomes.back().oom; }
};

/// Shapes that may come: a whole range, or one bucket.
struct ShapeRange {
  Domain domain;
  Point heaviest;  ///< The one with the most live bytes.
};

struct FitQuestion {
  /// A glance makes the first few checks of effort 1. Its "no" is final, and its "yes" only steers a search.
  static constexpr int kGlance = 0;

  std::vector<ShapeRange> ranges;
  int64_t capacity = kInfinity;  ///< What the driver can give: the budget less the overhead.
  int effort = 1;
  /// For a runtime that pre-sizes a region: judge this very size, in place of choosing one.
  std::optional<int64_t> regionBytes;

  bool isGlance() const { return effort == kGlance; }
};

/// It errs towards "does not hold".
struct Fit {
  /// What the answer rests on.
  enum class Method : uint8_t {
    Shapes,  ///< Runs leave nothing behind, so each shape was tried alone.
    Region,  ///< Likewise, in one pre-sized region.
    States,  ///< Every state that earlier runs can leave the allocator in was tried.
  };

  bool holds = false;
  Method method = Method::Shapes;
  size_t states = 0;
  size_t runs = 0;
  bool exhaustive = false;  ///< Every shape was replayed, and their order cannot matter.
  /// One that really fails, if any is known. Where it holds, one that reserves about the most.
  RunOrder order;

  // Where it holds.
  int64_t reservedBytes = 0;  ///< Weights included.
  int64_t regionBytes = 0;
  /// The least capacity in which it would hold, where the runtime can tell without being asked again.
  std::optional<int64_t> leastCapacity;
  /// Its cache may grow past `reservedBytes` to all the room there is, so beside others it needs a limit.
  bool fillsAnyRoom = false;

  // Where it does not.
  std::string bindingSetting;  ///< "gpu_mem_limit=4.00 GiB", where that ends the memory before the device does.

  /// A clause with the remedy, where a leak takes more than the runs do. More memory is then not the remedy.
  std::string cause;
};

}  // namespace memplan
