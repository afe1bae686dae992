#include "measure/diagnose/device_account.h"

#include <algorithm>

#include "core/byte_size.h"

namespace memplan {
namespace {

/// PyTorch prints 2^64 bytes for a figure that it does not know, and for no limit.
std::optional<int64_t> realBytes(std::optional<int64_t> bytes) {
  return bytes < int64_t{1} << 50 ? bytes : std::nullopt;
}

/// In a container PyTorch does not find its own number in the list, but its share is the least that covers its pool.
std::optional<int64_t> ownProcessBytes(const LoggedFailure& failure, int64_t reservedBytes) {
  std::optional<int64_t> own = realBytes(failure.figures(Quantity::ThisProcess));
  if (own) return own;
  for (const int64_t bytes : failure.processBytes)
    if (realBytes(bytes) && bytes >= reservedBytes - reservedBytes / 100) own = std::min(bytes, own.value_or(bytes));
  return own;
}

}  // namespace

int64_t DeviceAccount::usableFreeBytes() const {
  return limitBytes ? std::clamp<int64_t>(*limitBytes - reservedBytes(), 0, freeBytes) : freeBytes;
}

int64_t DeviceAccount::capacityBytes() const {
  return std::min(strandedBytes ? reservedBytes() + usableFreeBytes() : limitBytes.value_or(totalBytes), totalBytes);
}

bool DeviceAccount::limitRefuses(int64_t requestBytes) const {
  return limitBytes && requestBytes > usableFreeBytes() && requestBytes <= freeBytes;
}

bool DeviceAccount::hasRoomFor(int64_t requestBytes) const {
  return usableFreeBytes() - requestBytes >= std::max(128 * kMiB, totalBytes / 50);
}

std::optional<DeviceAccount> accountOf(const LoggedFailure& failure) {
  const auto figure = [&](Quantity quantity) { return realBytes(failure.figures(quantity)); };
  if (!figure(Quantity::Request) || !figure(Quantity::Allocated) || !figure(Quantity::Free)) return std::nullopt;
  DeviceAccount account{.freeBytes = *figure(Quantity::Free),
                        .allocatedBytes = *figure(Quantity::Allocated),
                        .strandedBytes = figure(Quantity::Unallocated)};
  if (const auto reserved = figure(Quantity::Reserved))
    account.strandedBytes = std::max<int64_t>(*reserved - account.allocatedBytes, 0);
  account.totalBytes = figure(Quantity::Total).value_or(account.reservedBytes() + account.freeBytes);
  if (figure(Quantity::Limit) < account.totalBytes) account.limitBytes = figure(Quantity::Limit);
  const std::optional<int64_t> own = ownProcessBytes(failure, account.reservedBytes());
  account.othersAreKnown = own.has_value();
  // Without these, what seems to be outside may be the allocator's own pool.
  if (!own && !account.strandedBytes) return account;
  account.othersBytes =
      std::max<int64_t>(account.totalBytes - account.freeBytes - own.value_or(account.reservedBytes()), 0);
  if (own && account.strandedBytes) account.librariesBytes = std::max<int64_t>(*own - account.reservedBytes(), 0);
  return account;
}

}  // namespace memplan
