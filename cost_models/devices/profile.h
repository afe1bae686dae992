#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cost_models/runtime.h"

namespace memplan {

/// What `validate --save-profile` measured on a GPU, for `--gpu FILE` to plan with elsewhere.
struct DeviceProfile {
  std::string device;         ///< The name that the driver gives.
  int64_t capacityBytes = 0;  ///< What CUDA calls the total.
  /// These two are empty where the measurement could not show them.
  std::optional<int64_t> contextBytes;
  std::optional<int64_t> workspaceBytes;
  std::string runtime;  ///< What they were measured with, for the reader.
  std::string model;

  /// `estimate`, with each measured part in its place. A model that needs no work space still gets none.
  OverheadEstimate overhead(const OverheadEstimate& estimate) const;
  /// Whether `overhead` then holds no estimate.
  bool covers(const OverheadEstimate& estimate) const;

  bool operator==(const DeviceProfile&) const = default;
};

/// As JSON, with a format version.
std::string formatDeviceProfile(const DeviceProfile& profile);
/// Throws BadInput, which does not name a file.
DeviceProfile parseDeviceProfile(std::string_view text);
/// Throws BadInput, which names the file.
DeviceProfile readDeviceProfile(const std::string& path);

}  // namespace memplan
