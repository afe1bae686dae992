#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace memplan {

/// A row of gpus.tsv.
struct Device {
  enum class Kind : uint8_t {
    Card,
    Variant,     ///< A card in an unusual mode or size, or its laptop version.
    Slice,       ///< Of MIG.
    SharedPool,  ///< The host uses the same memory.
  };

  std::string name;
  Kind kind = Kind::Card;
  int64_t nominalGigabytes = 0;
  int capability = 0;  ///< 75 for compute capability 7.5.
  int64_t totalBytes = 0;
  int64_t extraContextBytes = 0;  ///< On top of a runtime's own estimate.
  std::string source;
  std::vector<std::string> otherNames;  ///< What the driver or the shops call it, where that is not `name`.
};

std::string_view nameOf(Device::Kind kind);

const std::vector<Device>& listedDevices();
/// Takes the names that nvidia-smi prints. Letter case, punctuation and words for brand and form do not matter:
/// "Tesla T4" is "t4". A MIG profile needs its card's name only where several cards have it. Null for none.
const Device* findDevice(std::string_view name);
/// Throws BadInput with the likely names.
const Device& requireDevice(std::string_view name);

/// Whether the driver's name for a device is that of a Jetson or a DGX Spark.
bool isSharedPoolName(std::string_view name);
/// A sentence for a budget that looks like the size on a card's box and is more than that card gives; else empty.
std::string describeNominalSize(int64_t budgetBytes);

}  // namespace memplan
