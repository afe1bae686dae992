#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace memplan {

/// A row of gpus.tsv.
struct Device {
  enum class Kind : uint8_t {
    Card,
    Variant,     ///< A card in an unusual mode.
    Slice,       ///< Of MIG.
    SharedPool,  ///< The host uses the same memory.
  };

  std::string name;
  Kind kind = Kind::Card;
  int64_t nominalGigabytes = 0;
  int64_t totalBytes = 0;
  int64_t extraContextBytes = 0;  ///< On top of a runtime's own estimate.
  std::string source;
};

std::string_view nameOf(Device::Kind kind);

const std::vector<Device>& listedDevices();
/// Letter case, punctuation and brand words do not matter: "Tesla T4" is "t4". Null for none.
const Device* findDevice(std::string_view name);
/// Throws BadInput with the likely names.
const Device& requireDevice(std::string_view name);

/// Whether the driver's name for a device is that of a Jetson.
bool isSharedPoolName(std::string_view name);
/// A sentence for a budget that looks like the size on a card's box and is more than that card gives; else empty.
std::string describeNominalSize(int64_t budgetBytes);

}  // namespace memplan
