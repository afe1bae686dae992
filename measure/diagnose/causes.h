#pragma once

#include "measure/diagnose/diagnosis.h"

/// The rules that name a cause, whatever the evidence was read from.
namespace memplan {

/// The allocator's state when a request failed. By then it has given back all that it could.
struct Failure {
  int64_t requestBytes = 0;
  int64_t allocatedBytes = 0;
  int64_t strandedBytes = 0;  ///< Reserved and not allocated.
  int64_t freeBytes = 0;      ///< On the device.

  int64_t capacityBytes() const { return saturatingAdd(saturatingAdd(allocatedBytes, strandedBytes), freeBytes); }
};

/// Fragmentation, LargeTensor, or None where the job as a whole is too large.
Diagnosis::Finding explainFailure(const Failure& failure);

struct StepLevels {
  int64_t floorBytes = 0;  ///< The least allocated, which is what the step leaves behind.
  int64_t peakBytes = 0;
};

struct Leak {
  int64_t bytesPerStep = 0;
  int64_t peakBytesPerStep = 0;
  size_t firstStep = 0;
  int64_t totalBytes = 0;
};

/// A floor that rises steadily, and not merely because the inputs grow.
std::optional<Leak> findLeak(const std::vector<StepLevels>& steps);
/// Of a whole job.
struct JobExtent {
  int64_t steps = 0;
  int64_t peakBytes = 0;
};
/// When a leak will have filled `capacityBytes`.
int64_t stepOfExhaustion(const Leak& leak, JobExtent job, int64_t capacityBytes);
/// Adds the finding, the growth and, with a capacity, the step at which it will die.
void reportLeak(const Leak& leak, JobExtent job, bool hasFailed, Diagnosis& diagnosis);

/// Whether reserved memory is far enough above allocated to need an explanation.
bool hasLargeGap(int64_t allocatedBytes, int64_t reservedBytes);
Diagnosis::Finding explainCache(int64_t allocatedBytes, int64_t reservedBytes);

constexpr const char* kParameterRemedy =
    "no batch size changes a request of a parameter's size, such as its gradient or optimizer state; memplan MODEL "
    "--train lists what does";
constexpr const char* kRecordSnapshot =
    "call torch.cuda.memory._record_memory_history() before the loop, and _dump_snapshot(FILE) after a few steps";

}  // namespace memplan
