#pragma once

#include <functional>

#include "cost_models/devices/profile.h"
#include "job/device_table.h"

namespace memplan {

/// How a figure is known.
enum class Basis : uint8_t { Proved, Bounded, Simulated, Estimated, Measured, Given };
std::string_view nameOf(Basis basis);

struct Overhead {
  int64_t bytes = 0;  ///< The parts, the host's copy and the margin.
  Basis basis = Basis::Estimated;
  OverheadEstimate parts;   ///< All 0 where the user gave one figure.
  int64_t hostBytes = 0;    ///< The host's copy of the weights, where host and device share one pool.
  int64_t marginBytes = 0;  ///< See Runtime::margin.
};

struct Budget {
  std::optional<int64_t> bytes;  ///< Empty: unlimited.
  /// From the runtime's own estimate to what the device or the user says. Null: that estimate.
  std::function<Overhead(const OverheadEstimate&)> overhead;
  std::string device;       ///< For reports; empty where only a size was given.
  bool sharedPool = false;  ///< The host's memory comes out of it too, as on a Jetson.

  /// All of a listed device. Of a shared pool, the system's part is still to be taken off.
  static Budget of(const Device& device);
  static Budget of(const DeviceProfile& profile);

  /// The margin is for `reservedBytes`.
  Overhead overheadFor(const Runtime& runtime, int64_t reservedBytes = 0) const;
  /// What is left for the runtime's allocator.
  int64_t capacityFor(const Runtime& runtime) const;
};

}  // namespace memplan
