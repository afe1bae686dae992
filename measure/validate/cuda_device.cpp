#include "measure/validate/cuda_device.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.h"

namespace memplan {
namespace {

// From cuda.h and nvml.h, which the build does not need.
constexpr int kCudaSuccess = 0;
constexpr int kCudaNotFound = 500;
constexpr int kCudaAttributeIntegrated = 18;
constexpr int kCudaAttributeCapabilityMajor = 75;
constexpr int kCudaAttributeCapabilityMinor = 76;
struct NvmlMemory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

template <typename... Arguments>
int callByName(void* library, const char* function, Arguments... arguments) {
  const auto entry = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function));
  return entry != nullptr ? entry(arguments...) : kCudaNotFound;
}

}  // namespace

template <typename... Arguments>
int CudaDevice::tryCall(const char* function, Arguments... arguments) const {
  return callByName(driver_, function, arguments...);
}

template <typename... Arguments>
void CudaDevice::call(const char* function, Arguments... arguments) const {
  const int status = tryCall(function, arguments...);
  if (status == kCudaSuccess) return;
  const char* cause = nullptr;
  tryCall("cuGetErrorString", status, &cause);
  throw BadInput(fmt::format("there is no usable GPU ({}: {})", function, cause != nullptr ? cause : "unknown error"));
}

CudaDevice::CudaDevice() : driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
  if (driver_ == nullptr) throw BadInput("there is no NVIDIA driver for CUDA (libcuda.so.1 was not found)");
  call("cuInit", 0U);
  call("cuDeviceGet", &device_, 0);
  std::array<char, 256> name = {};
  call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device_);
  name_ = name.data();

  const std::optional<int64_t> freeAtStart = freeBytesWithoutContext();
  knowsOthers_ = freeAtStart.has_value();
  // The CUDA runtime inside ONNX Runtime shares the primary context.
  void* context = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, device_);
  call("cuCtxSetCurrent", context);
  size_t freeNow = 0;
  size_t total = 0;
  call("cuMemGetInfo_v2", &freeNow, &total);
  totalBytes_ = static_cast<int64_t>(total);
  availableBytes_ =
      std::clamp(freeAtStart.value_or(totalBytes_), static_cast<int64_t>(std::min(freeNow, total)), totalBytes_);
}

int CudaDevice::attribute(int which) const {
  int value = 0;
  call("cuDeviceGetAttribute", &value, which, device_);
  return value;
}

int CudaDevice::capability() const {
  return 10 * attribute(kCudaAttributeCapabilityMajor) + attribute(kCudaAttributeCapabilityMinor);
}

bool CudaDevice::sharesHostMemory() const { return attribute(kCudaAttributeIntegrated) != 0; }

void CudaDevice::holdBackBeyond(int64_t budget) {
  // An integrated GPU shares its memory with the whole system, which must not starve.
  if (sharesHostMemory() || budget >= availableBytes_) return;
  const int64_t before = freeBytes();
  if (allocate(std::min(availableBytes_ - budget, before)) != nullptr) availableBytes_ -= before - freeBytes();
}

void* CudaDevice::allocate(int64_t bytes) const {
  void* pointer = nullptr;
  return tryCall("cuMemAlloc_v2", &pointer, static_cast<size_t>(bytes)) == kCudaSuccess ? pointer : nullptr;
}

void CudaDevice::free(void* pointer) const { tryCall("cuMemFree_v2", pointer); }

int64_t CudaDevice::freeBytes() const {
  size_t freeNow = 0;
  size_t total = 0;
  call("cuMemGetInfo_v2", &freeNow, &total);
  return static_cast<int64_t>(freeNow);
}

/// CUDA reports memory only to a context, and so cannot tell that context from other processes. NVML can.
std::optional<int64_t> CudaDevice::freeBytesWithoutContext() const {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  std::array<char, 32> bus = {};
  void* handle = nullptr;
  NvmlMemory memory = {};
  size_t total = 0;
  const bool isKnown = nvml != nullptr && callByName(nvml, "nvmlInit_v2") == 0 &&
                       tryCall("cuDeviceGetPCIBusId", bus.data(), static_cast<int>(bus.size()), device_) == 0 &&
                       callByName(nvml, "nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &handle) == 0 &&
                       callByName(nvml, "nvmlDeviceGetMemoryInfo", handle, &memory) == 0 &&
                       tryCall("cuDeviceTotalMem_v2", &total, device_) == 0;
  // For a MIG slice, NVML describes the whole card.
  const bool isSameDevice = isKnown && total > memory.total / 4 * 3;
  return isSameDevice ? std::optional(static_cast<int64_t>(memory.free)) : std::nullopt;
}

}  // namespace memplan
