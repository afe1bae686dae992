// A CUDA device that computes nothing: preloaded in front of the runtime, driver, NVML and cuBLAS,
// it lets a CUDA build of PyTorch run its real caching allocator on a machine with no GPU.
//   STAND_IN_CAPACITY    device bytes; cudaMalloc and cuMemCreate fail past it (default 80 GiB)
//   STAND_IN_CONTEXT     bytes of that capacity taken from the start, as a context would (default 0)
//   STAND_IN_CAPABILITY  compute capability (default 80)
//   STAND_IN_DESCENDING  1: every new address range lies below all earlier ones (default 0: above)
// cuDNN is that of tests/stand_in, whose README has the settings for its workspace.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "../../tests/stand_in/device.h"

namespace {
constexpr size_t kSpan = size_t{1} << 45, kAlign = 2 << 20;
constexpr size_t kCopyLimit = 1 << 16;  // larger copies to the device are dropped, so host pages stay untouched
size_t Setting(const char* name, size_t fallback) {
  const char* v = getenv(name);
  return v ? strtoull(v, nullptr, 10) : fallback;
}
size_t Up(size_t n, size_t m) { return (n + m - 1) / m * m; }

struct Device {
  std::mutex mu;
  const size_t capacity = Setting("STAND_IN_CAPACITY", size_t{80} << 30);
  const int sm = Setting("STAND_IN_CAPABILITY", 80);
  const bool descending = Setting("STAND_IN_DESCENDING", 0);
  size_t used = Setting("STAND_IN_CONTEXT", 0), cursor = 0, handles = 0;
  std::map<size_t, size_t> charged;  // cudaMalloc address or cuMemCreate handle -> bytes
  std::map<const char*, size_t> pinned;
  char* base;

  Device() {
    void* p = mmap(nullptr, kSpan + kAlign, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (p == MAP_FAILED) {
      perror("null device: mmap");
      abort();
    }
    base = reinterpret_cast<char*>(Up(reinterpret_cast<size_t>(p), kAlign));
  }
  char* Range(size_t n) {  // address ranges are never reused
    n = Up(n, kAlign);
    if ((cursor += n) > kSpan) {
      fputs("null device: out of address space\n", stderr);
      abort();
    }
    return descending ? base + kSpan - cursor : base + cursor - n;
  }
  bool Fits(size_t n) const { return used + n <= capacity; }
  void Charge(size_t key, size_t n) { used += charged[key] = n; }
  size_t Refund(size_t key) {
    const size_t n = charged.at(key);
    charged.erase(key);
    used -= n;
    return n;
  }
};
Device& D() {
  static Device* d = new Device;
  return *d;
}  // never destroyed: exit handlers still free
#define LOCK() std::lock_guard<std::mutex> guard(D().mu)
thread_local cudaError_t last_error = cudaSuccess;

void Back(void* p, size_t n, int protection) {
  if (mmap(p, n, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
    perror("null device: mmap");
    abort();
  }
}
bool OnDevice(const void* p) { return p >= D().base && p < D().base + kSpan; }
cudaError_t Copy(void* to, const void* from, size_t n) {
  if (n <= kCopyLimit || !OnDevice(to)) memmove(to, from, n);
  return cudaSuccess;
}
template <class T>
cudaError_t NewHandle(T* h) {
  *h = static_cast<T>(calloc(1, 16));
  return cudaSuccess;
}
int Succeed() { return 0; }
}  // namespace

int64_t stand_in::setting(const char* name, int64_t fallback) { return Setting(name, fallback); }
int stand_in::capability() { return D().sm; }

extern "C" {
// Memory.
cudaError_t cudaMalloc(void** p, size_t n) {
  LOCK();
  *p = nullptr;
  if (!D().Fits(n)) return last_error = cudaErrorMemoryAllocation;
  if (n) {
    Back(*p = D().Range(n), n, PROT_READ | PROT_WRITE);
    D().Charge(reinterpret_cast<size_t>(*p), n);
  }
  return cudaSuccess;
}
cudaError_t cudaFree(void* p) {
  LOCK();
  if (p) Back(p, D().Refund(reinterpret_cast<size_t>(p)), PROT_NONE);
  return cudaSuccess;
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  LOCK();
  *total = D().capacity;
  *free = *total - D().used;
  return cudaSuccess;
}
CUresult cuMemAddressReserve(CUdeviceptr* p, size_t n, size_t, CUdeviceptr, unsigned long long) {
  LOCK();
  *p = reinterpret_cast<CUdeviceptr>(D().Range(n));
  return CUDA_SUCCESS;
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* h, size_t n, const CUmemAllocationProp*, unsigned long long) {
  LOCK();
  if (!D().Fits(n)) return CUDA_ERROR_OUT_OF_MEMORY;
  D().Charge(*h = ++D().handles, n);
  return CUDA_SUCCESS;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle h) {
  LOCK();
  D().Refund(h);
  return CUDA_SUCCESS;
}
CUresult cuMemMap(CUdeviceptr p, size_t n, size_t, CUmemGenericAllocationHandle, unsigned long long) {
  Back(reinterpret_cast<void*>(p), n, PROT_READ | PROT_WRITE);
  return CUDA_SUCCESS;
}
CUresult cuMemUnmap(CUdeviceptr p, size_t n) {
  Back(reinterpret_cast<void*>(p), n, PROT_NONE);
  return CUDA_SUCCESS;
}
cudaError_t cudaHostAlloc(void** p, size_t n, unsigned) {
  LOCK();
  *p = aligned_alloc(4096, Up(n + 1, 4096));
  D().pinned[static_cast<char*>(*p)] = n;
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void* p) {
  LOCK();
  D().pinned.erase(static_cast<char*>(p));
  free(p);
  return cudaSuccess;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* a, const void* p) {
  LOCK();
  *a = {};
  auto it = D().pinned.upper_bound(static_cast<const char*>(p));
  const bool pinned = it != D().pinned.begin() && (--it, p < it->first + it->second);
  a->type = OnDevice(p) ? cudaMemoryTypeDevice : pinned ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t n, cudaMemcpyKind) { return Copy(to, from, n); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t n, cudaMemcpyKind, cudaStream_t) {
  return Copy(to, from, n);
}
cudaError_t cudaMemsetAsync(void* p, int v, size_t n, cudaStream_t) {
  if (n <= kCopyLimit) memset(p, v, n);
  return cudaSuccess;
}

// The device.
cudaError_t cudaGetDeviceCount(int* n) {
  *n = 1;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* d) {
  *d = 0;
  return cudaSuccess;
}
cudaError_t cudaDriverGetVersion(int* v) {
  *v = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaRuntimeGetVersion(int* v) {
  *v = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int) {  // a macro adds _v2 under CUDA 12
  *p = {};
  snprintf(p->name, sizeof p->name, "memplan stand-in device (not a GPU), sm_%d", D().sm);
  p->totalGlobalMem = D().capacity;
  p->major = D().sm / 10;
  p->minor = D().sm % 10;
  p->multiProcessorCount = 108;
  p->warpSize = 32;
  p->unifiedAddressing = 1;
  p->l2CacheSize = 40 << 20;
  p->maxThreadsPerBlock = 1024;
  p->maxThreadsPerMultiProcessor = 2048;
  p->maxBlocksPerMultiProcessor = 32;
  p->maxThreadsDim[0] = p->maxThreadsDim[1] = 1024;
  p->maxThreadsDim[2] = 64;
  p->maxGridSize[0] = 0x7fffffff;
  p->maxGridSize[1] = p->maxGridSize[2] = 65535;
  p->sharedMemPerBlock = 48 << 10;
  p->sharedMemPerBlockOptin = p->sharedMemPerMultiprocessor = 163 << 10;
  p->regsPerBlock = p->regsPerMultiprocessor = 65536;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* v, cudaDeviceAttr a, int) {
  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, 0);
  switch (a) {
    case cudaDevAttrComputeCapabilityMajor:
      *v = p.major;
      break;
    case cudaDevAttrComputeCapabilityMinor:
      *v = p.minor;
      break;
    case cudaDevAttrMultiProcessorCount:
      *v = p.multiProcessorCount;
      break;
    case cudaDevAttrWarpSize:
      *v = p.warpSize;
      break;
    case cudaDevAttrMaxThreadsPerBlock:
      *v = p.maxThreadsPerBlock;
      break;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      *v = p.maxThreadsPerMultiProcessor;
      break;
    case cudaDevAttrMaxGridDimX:
      *v = p.maxGridSize[0];
      break;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      *v = p.maxGridSize[1];
      break;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      *v = p.sharedMemPerBlock;
      break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      *v = p.sharedMemPerBlockOptin;
      break;
    default:
      *v = 0;
  }
  return cudaSuccess;
}
CUresult cuDeviceGetAttribute(int* v, CUdevice_attribute a, CUdevice d) {
  return static_cast<CUresult>(cudaDeviceGetAttribute(v, static_cast<cudaDeviceAttr>(a), d));
}
// These six are for memplan's own look at the device.
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* d, int) { return *d = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { return snprintf(name, size, "stand-in"), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* c, CUdevice) { return *c = nullptr, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuMemGetInfo(size_t* free, size_t* total) { return static_cast<CUresult>(cudaMemGetInfo(free, total)); }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* c) {
  *c = reinterpret_cast<CUcontext>(&D());
  return CUDA_SUCCESS;
}
cudaError_t cudaGetDriverEntryPoint(const char* name, void** f, unsigned long long,
                                    cudaDriverEntryPointQueryResult* found) {
  if (!(*f = dlsym(RTLD_DEFAULT, name))) *f = reinterpret_cast<void*>(Succeed);
  if (found) *found = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** f, unsigned, unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* found) {
  return cudaGetDriverEntryPoint(name, f, flags, found);
}
int nvmlDeviceGetCount_v2(unsigned* n) {
  *n = 1;
  return 0;
}
int nvmlDeviceGetComputeRunningProcesses(void*, unsigned* n, void* infos) {  // for the out-of-memory message
  struct Process {
    unsigned pid;
    unsigned long long bytes;
  };
  LOCK();
  *n = 1;
  *static_cast<Process*>(infos) = {static_cast<unsigned>(getpid()), D().used};
  return 0;
}

// Errors, streams, events and kernels. Whatever is not here is generated by build.py and returns success.
cudaError_t cudaGetLastError() {
  const cudaError_t e = last_error;
  last_error = cudaSuccess;
  return e;
}
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorString(cudaError_t e) { return e ? "out of memory" : "no error"; }
const char* cudaGetErrorName(cudaError_t e) { return e ? "cudaErrorMemoryAllocation" : "cudaSuccess"; }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* s, unsigned, int) { return NewHandle(s); }
cudaError_t cudaEventCreate(cudaEvent_t* e) { return NewHandle(e); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* e, unsigned) { return NewHandle(e); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* s) {
  *s = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t, cudaStreamCaptureStatus* s, unsigned long long*, cudaGraph_t*,
                                     const cudaGraphNode_t**, size_t*) {
  *s = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* a, const void*) {  // CUB picks its tuning from ptxVersion
  *a = {};
  a->ptxVersion = a->binaryVersion = D().sm;
  a->maxThreadsPerBlock = 1024;
  a->numRegs = 32;
  return cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* n, const void*, int, size_t, unsigned) {
  *n = 2;
  return cudaSuccess;
}
void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}

// cuBLAS: only the calls whose results PyTorch reads.
int cublasCreate_v2(void** h) { return NewHandle(h); }
int cublasGetMathMode(void*, int* mode) {
  *mode = 0;
  return 0;
}
int cublasGetPointerMode_v2(void*, int* mode) {
  *mode = 0;
  return 0;
}
size_t cublasLtGetVersion() { return 120901; }
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void*, int* found) {
  *found = 1;
  return 0;
}
}
