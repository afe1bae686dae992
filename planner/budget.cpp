#include "planner/budget.h"

namespace memplan {
namespace {

Overhead overheadOf(const OverheadEstimate& parts, Basis basis) {
  return {parts.contextBytes + parts.workspaceBytes, basis, parts};
}

}  // namespace

std::string_view nameOf(Basis basis) {
  constexpr std::string_view kNames[] = {"proved", "bounded", "simulated", "estimated", "measured", "given"};
  return kNames[static_cast<size_t>(basis)];
}

Budget Budget::of(const Device& device) {
  const auto overhead = [extra = device.extraContextBytes](OverheadEstimate parts) {
    if (parts.contextBytes > 0) parts.contextBytes += extra, parts.processBytes += extra;
    return overheadOf(parts, Basis::Estimated);
  };
  return {device.totalBytes, overhead, device.name, device.kind == Device::Kind::SharedPool};
}

Budget Budget::of(const DeviceProfile& profile) {
  const auto overhead = [profile](const OverheadEstimate& estimate) {
    return overheadOf(profile.overhead(estimate), profile.covers(estimate) ? Basis::Measured : Basis::Estimated);
  };
  return {profile.capacityBytes, overhead, profile.device, isSharedPoolName(profile.device)};
}

Overhead Budget::overheadFor(const Runtime& runtime, int64_t reservedBytes) const {
  Overhead result = overhead ? overhead(runtime.overhead()) : overheadOf(runtime.overhead(), Basis::Estimated);
  const int64_t weights = runtime.program().weightBytes();
  if (sharedPool && runtime.usesGpu()) result.hostBytes = weights;
  result.marginBytes = static_cast<int64_t>(
      runtime.margin() * static_cast<double>(std::max<int64_t>(reservedBytes - runtime.certainBytes(), 0)));
  result.bytes += result.hostBytes + result.marginBytes;
  return result;
}

int64_t Budget::capacityFor(const Runtime& runtime) const {
  if (!bytes) return kInfinity;
  const int64_t room = std::max<int64_t>(*bytes - overheadFor(runtime).bytes, 0);
  const int64_t certain = runtime.certainBytes();
  if (runtime.margin() == 0 || room <= certain) return room;
  return certain + static_cast<int64_t>(static_cast<double>(room - certain) / (1 + runtime.margin()));
}

}  // namespace memplan
