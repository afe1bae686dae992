#pragma once

#include "measure/diagnose/snapshot.h"

namespace memplan {

/// What one device held after each event of its trace. A snapshot states only the end, so the start is worked out.
struct History {
  static constexpr size_t kNever = SIZE_MAX;

  struct Block : SnapshotSpan {
    int64_t requestBytes = 0;
    size_t allocatedAt = kNever;  ///< kNever: before the trace.
    size_t freedAt = kNever;

    bool isAliveAfter(size_t event) const { return (allocatedAt == kNever || allocatedAt <= event) && freedAt > event; }
  };

  const DeviceSnapshot* device = nullptr;
  std::vector<SnapshotSpan> firstSegments;
  std::vector<Block> blocks;    ///< Those from before the trace come first, by address.
  std::vector<size_t> blockOf;  ///< By event; kNever for one that is about no block.
  /// By event, after one entry for the start.
  std::vector<int64_t> allocated;
  std::vector<int64_t> reserved;

  int64_t peakAllocated() const;
  int64_t peakReserved() const;
  /// Free bytes that could not go back to the driver after this many events, as live blocks share their segments.
  int64_t strandedBytes(size_t events) const;
};

History reconstructHistory(const DeviceSnapshot& device, const AllocatorSettings& settings);

/// The first event of each step, and then the number of events. In steps.cpp.
struct Steps {
  std::vector<size_t> starts;
  bool areGuessed = false;  ///< From the rise and fall of memory alone.

  size_t count() const { return starts.size() - 1; }
  size_t of(size_t event) const;
};
Steps findSteps(const History& history);

}  // namespace memplan
