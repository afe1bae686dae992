#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memplan {

/// What `validate --save-profile` measured on a GPU, for `--gpu FILE` to plan with elsewhere.
struct DeviceProfile {
  std::string device;         ///< The name that the driver gives.
  int64_t capacityBytes = 0;  ///< What CUDA calls the total.
  /// These two are empty where the measurement could not show them.
  std::optional<int64_t> contextBytes;
  std::optional<int64_t> workspaceBytes;  ///< Of `model` at one shape. It says nothing of others, so no plan uses it.
  std::string runtime;                    ///< What they were measured with, for the reader.
  std::string model;

  bool operator==(const DeviceProfile&) const = default;
};

/// As JSON, with a format version.
std::string formatDeviceProfile(const DeviceProfile& profile);
/// Throws BadInput, which does not name a file.
DeviceProfile parseDeviceProfile(std::string_view text);
/// Throws BadInput, which names the file.
DeviceProfile readDeviceProfile(const std::string& path);

}  // namespace memplan
