#pragma once

#include "job/device_table.h"
#include "job/profile.h"

namespace memplan {

/// The card, and how much of it the job may have.
struct Budget {
  std::optional<int64_t> bytes;  ///< Empty: unlimited.
  std::string device;            ///< For reports; empty where only a size was given.
  int capability = 0;            ///< 75 for 7.5; 0 where the card is not known.
  bool sharedPool = false;       ///< The host's memory comes out of it too, as on a Jetson.

  // What the context takes: the runtime's estimate and the card's extra, unless it was measured or given.
  int64_t extraContextBytes = 0;
  std::optional<int64_t> measuredContextBytes;
  std::optional<int64_t> givenOverheadBytes;

  /// All of a listed device. Of a shared pool, the system's part is still to be taken off.
  static Budget of(const Device& device);
  static Budget of(const DeviceProfile& profile);
  Budget withBytes(std::optional<int64_t> other) const;
};

}  // namespace memplan
