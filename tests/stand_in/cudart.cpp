// The stand-in for the CUDA runtime. Compile it against the headers of the provider's own CUDA major version:
// cudaDeviceProp changes between them.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "device.h"

namespace {

/// Shapes and indices travel through small copies. Larger ones hold nothing that anyone computed.
constexpr size_t kLargestCopy = 64 << 10;
constexpr size_t kPage = 4096;

thread_local cudaError_t lastError = cudaSuccess;

template <typename Handle>
cudaError_t newHandle(Handle* handle) {
  *handle = static_cast<Handle>(std::calloc(1, 16));
  return cudaSuccess;
}

/// Drops whole pages in place of writing to them, so that a gigabyte of output costs nothing.
void zeroHostMemory(char* begin, size_t bytes) {
  const size_t head = -reinterpret_cast<uintptr_t>(begin) % kPage;
  const size_t pages = (bytes - head) / kPage * kPage;
  std::memset(begin, 0, head);
  madvise(begin + head, pages, MADV_DONTNEED);
  std::memset(begin + head + pages, 0, bytes - head - pages);
}

cudaError_t copy(void* to, const void* from, size_t bytes) {
  const bool toHost = !stand_in::isOnDevice(to);
  if (bytes <= kLargestCopy || (toHost && !stand_in::isOnDevice(from))) {
    std::memmove(to, from, bytes);
  } else if (toHost) {
    zeroHostMemory(static_cast<char*>(to), bytes);
  }
  return cudaSuccess;
}

cudaError_t give(int* out, int value) {
  *out = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  *pointer = bytes > 0 ? stand_in::allocate(bytes) : nullptr;
  if (bytes == 0 || *pointer != nullptr) return cudaSuccess;
  if (stand_in::setting("STAND_IN_DIES_WHEN_FULL", 0) != 0) std::raise(SIGKILL);
  return lastError = cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* pointer) {
  if (pointer != nullptr) stand_in::release(pointer);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  *pointer = std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage);
  return cudaSuccess;
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }
cudaError_t cudaFreeHost(void* pointer) {
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = stand_in::freeBytes();
  *total = stand_in::totalBytes();
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { return copy(to, from, bytes); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  return copy(to, from, bytes);
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  if (bytes <= kLargestCopy) std::memset(to, value, bytes);
  return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) { return cudaMemset(to, value, bytes); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {};
  attributes->type = stand_in::isOnDevice(pointer) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return lastError; }
const char* cudaGetErrorString(cudaError_t error) { return error == cudaSuccess ? "no error" : "out of memory"; }
const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaSuccess ? "cudaSuccess" : "cudaErrorMemoryAllocation";
}

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }

/// The limits of a T4.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int) {
  *out = {};
  std::snprintf(out->name, sizeof out->name, "%s", stand_in::kDeviceName);
  out->totalGlobalMem = stand_in::totalBytes();
  out->major = stand_in::capability() / 10;
  out->minor = stand_in::capability() % 10;
  out->multiProcessorCount = 40;
  out->warpSize = 32;
  out->maxThreadsPerBlock = out->maxThreadsPerMultiProcessor = 1024;
  out->maxBlocksPerMultiProcessor = 16;
  out->maxThreadsDim[0] = out->maxThreadsDim[1] = 1024;
  out->maxThreadsDim[2] = 64;
  out->maxGridSize[0] = INT32_MAX;
  out->maxGridSize[1] = out->maxGridSize[2] = 65535;
  out->sharedMemPerBlock = 48 << 10;
  out->sharedMemPerBlockOptin = out->sharedMemPerMultiprocessor = 64 << 10;
  out->regsPerBlock = out->regsPerMultiprocessor = 65536;
  out->l2CacheSize = 4 << 20;
  out->unifiedAddressing = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  const std::pair<cudaDeviceAttr, size_t> known[] = {
      {cudaDevAttrComputeCapabilityMajor, device.major},
      {cudaDevAttrComputeCapabilityMinor, device.minor},
      {cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {cudaDevAttrWarpSize, device.warpSize},
      {cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, device.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, device.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, device.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, device.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, device.sharedMemPerMultiprocessor},
  };
  for (const auto& [name, answer] : known)
    if (name == attribute) return give(value, static_cast<int>(answer));
  return give(value, 0);
}

/// CUB picks its tuning from ptxVersion.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  attributes->ptxVersion = attributes->binaryVersion = stand_in::capability();
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  return cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  return give(blocks, 2);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return newHandle(stream); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return newHandle(stream); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return newHandle(event); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return newHandle(event); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
/// The provider frees its host buffers in these callbacks.
cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
  function(data);
  return cudaSuccess;
}
void** __cudaRegisterFatBinary(void*) { return static_cast<void**>(std::calloc(1, 16)); }
}
