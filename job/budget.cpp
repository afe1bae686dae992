#include "job/budget.h"

namespace memplan {

Budget Budget::of(const Device& device) {
  return {.bytes = device.totalBytes,
          .device = device.name,
          .capability = device.capability,
          .sharedPool = device.kind == Device::Kind::SharedPool,
          .extraContextBytes = device.extraContextBytes};
}

Budget Budget::of(const DeviceProfile& profile) {
  const Device* listed = findDevice(profile.device);
  Budget budget = listed != nullptr ? of(*listed) : Budget{.sharedPool = isSharedPoolName(profile.device)};
  budget.bytes = profile.capacityBytes;
  budget.device = profile.device;
  budget.measuredContextBytes = profile.contextBytes;
  return budget;
}

Budget Budget::withBytes(std::optional<int64_t> other) const {
  Budget budget = *this;
  budget.bytes = other;
  return budget;
}

}  // namespace memplan
