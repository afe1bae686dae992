#pragma once

#include "measure/diagnose/log/logged_failure.h"

namespace memplan {

/// Who held a device's memory when a request of PyTorch failed.
struct DeviceAccount {
  int64_t totalBytes = 0;
  int64_t freeBytes = 0;
  int64_t allocatedBytes = 0;
  std::optional<int64_t> strandedBytes;  ///< Reserved and not allocated; cudaMallocAsync does not say.
  std::optional<int64_t> limitBytes;     ///< Of a memory fraction below 1.
  /// Outside this process's allocator. Unless the message lists the processes, it may be of its own libraries too.
  int64_t othersBytes = 0;
  int64_t librariesBytes = 0;
  bool othersAreKnown = false;

  int64_t reservedBytes() const { return allocatedBytes + strandedBytes.value_or(0); }
  /// Free, and within the limit.
  int64_t usableFreeBytes() const;
  /// What the allocator could have had; the whole device where its share is not known.
  int64_t capacityBytes() const;
  /// The device had the room, and only the limit stood in the way.
  bool limitRefuses(int64_t requestBytes) const;
  /// With more to spare than the driver keeps back.
  bool hasRoomFor(int64_t requestBytes) const;
};

/// Empty unless the message has the request, the allocated and the free memory.
std::optional<DeviceAccount> accountOf(const LoggedFailure& failure);

}  // namespace memplan
