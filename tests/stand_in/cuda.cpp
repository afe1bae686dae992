// The stand-in for the CUDA driver, and the device behind it. It needs no CUDA headers.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "device.h"

namespace stand_in {
namespace {

constexpr size_t kAddressSpace = size_t{1} << 44;
constexpr size_t kPage = 4096;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

size_t roundUp(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

struct Device {
  std::mutex mutex;
  char* base = static_cast<char*>(mmap(nullptr, kAddressSpace, PROT_NONE, kUnbacked, -1, 0));
  size_t capacity = setting("STAND_IN_CAPACITY", int64_t{15} << 30);
  size_t granule = setting("STAND_IN_GRANULE", 1);
  size_t used = setting("STAND_IN_CONTEXT", 0) + setting("STAND_IN_OTHERS", 0);
  size_t nextOffset = 0;
  std::map<void*, size_t> live;
};

/// Never destroyed: exit handlers still free memory.
Device& device() {
  static auto* const instance = new Device;
  return *instance;
}

}  // namespace

int64_t setting(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : fallback;
}

int capability() { return static_cast<int>(setting("STAND_IN_CAPABILITY", 75)); }

size_t totalBytes() { return device().capacity; }

size_t freeBytes() {
  const std::lock_guard lock(device().mutex);
  return device().capacity - device().used;
}

void* allocate(size_t bytes) {
  Device& state = device();
  const std::lock_guard lock(state.mutex);
  if (bytes > state.capacity || roundUp(bytes, state.granule) > state.capacity - state.used) return nullptr;
  // No address is handed out twice, so that a use after free faults.
  const size_t span = roundUp(bytes, kPage) + kPage;
  char* pointer = state.base + state.nextOffset;
  if (state.base == MAP_FAILED || state.nextOffset + span > kAddressSpace ||
      mmap(pointer, bytes, PROT_READ | PROT_WRITE, kUnbacked | MAP_FIXED, -1, 0) == MAP_FAILED) {
    std::fputs("stand-in device: out of address space\n", stderr);
    std::abort();
  }
  madvise(pointer, bytes, MADV_NOHUGEPAGE);
  state.nextOffset += span;
  state.used += roundUp(bytes, state.granule);
  state.live[pointer] = bytes;
  return pointer;
}

void release(void* pointer) {
  Device& state = device();
  const std::lock_guard lock(state.mutex);
  const auto found = state.live.find(pointer);
  if (found == state.live.end()) {
    std::fputs("stand-in device: free of an unknown pointer\n", stderr);
    std::abort();
  }
  mmap(pointer, found->second, PROT_NONE, kUnbacked | MAP_FIXED, -1, 0);
  state.used -= roundUp(found->second, state.granule);
  state.live.erase(found);
}

bool isOnDevice(const void* pointer) { return pointer >= device().base && pointer < device().base + kAddressSpace; }

}  // namespace stand_in

namespace {

constexpr int kSuccess = 0;
constexpr int kOutOfMemory = 2;
constexpr int kNoDevice = 100;
constexpr int kAttributeIntegrated = 18;
constexpr int kAttributeCapabilityMajor = 75;
constexpr int kAttributeCapabilityMinor = 76;

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) { return stand_in::setting("STAND_IN_ABSENT", 0) != 0 ? kNoDevice : kSuccess; }

int cuGetErrorString(int error, const char** text) {
  *text = error == kOutOfMemory ? "out of memory" : "no CUDA-capable device is detected";
  return kSuccess;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return kSuccess;
}

int cuDeviceGetName(char* name, int length, int /*device*/) {
  std::snprintf(name, length, "%s", stand_in::kDeviceName);
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  *value = 0;
  if (attribute == kAttributeIntegrated) *value = static_cast<int>(stand_in::setting("STAND_IN_INTEGRATED", 0));
  if (attribute == kAttributeCapabilityMajor) *value = stand_in::capability() / 10;
  if (attribute == kAttributeCapabilityMinor) *value = stand_in::capability() % 10;
  return kSuccess;
}

int cuDeviceGetPCIBusId(char* id, int length, int /*device*/) {
  std::snprintf(id, length, "0000:00:00.0");
  return kSuccess;
}

int cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) {
  *bytes = stand_in::totalBytes();
  return kSuccess;
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  *context = &stand_in::device();
  return kSuccess;
}

int cuCtxSetCurrent(void* /*context*/) { return kSuccess; }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  *free = stand_in::freeBytes();
  *total = stand_in::totalBytes();
  return kSuccess;
}

int cuMemAlloc_v2(void** pointer, size_t bytes) {
  *pointer = stand_in::allocate(bytes);
  return *pointer != nullptr ? kSuccess : kOutOfMemory;
}

int cuMemFree_v2(void* pointer) {
  stand_in::release(pointer);
  return kSuccess;
}
}
