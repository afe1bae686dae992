// The stand-in for cuDNN 9. Its headers come only with a 400 MB package, so the few numbers needed are given here.
#include <algorithm>
#include <vector>

#include "device.h"

namespace {

constexpr int kSuccess = 0;

enum AttributeName : int {
  kHeuristicResults = 202,
  kConfigEngine = 300,
  kConfigWorkspaceSize = 303,
  kPlanWorkspaceSize = 402,
  kEngineCount = 802,
  kEngineIndex = 1301,
};
enum AttributeType : int { kInt64 = 3, kInt32 = 23 };

struct Context {
  void* stream = nullptr;
};
struct TensorDescriptor {
  int type = 0;
  std::vector<int> dims;
  std::vector<int> strides;
};

template <typename T>
int give(T* out, T value) {
  if (out != nullptr) *out = value;
  return kSuccess;
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return 91002; }
size_t cudnnGetCudartVersion() { return 12090; }
const char* cudnnGetErrorString(int /*status*/) { return "stand-in cuDNN"; }
void cudnnGetLastErrorString(char* message, size_t size) { std::fill_n(message, std::min<size_t>(size, 1), '\0'); }

int cudnnCreate(Context** context) { return give(context, new Context); }
int cudnnSetStream(Context* context, void* stream) { return give(&context->stream, stream); }
int cudnnGetStream(Context* context, void** stream) { return give(stream, context->stream); }

int cudnnCreateTensorDescriptor(TensorDescriptor** descriptor) { return give(descriptor, new TensorDescriptor); }
int cudnnDestroyTensorDescriptor(TensorDescriptor* descriptor) {
  delete descriptor;
  return kSuccess;
}
int cudnnSetTensorNdDescriptor(TensorDescriptor* descriptor, int type, int rank, const int* dims, const int* strides) {
  return give(descriptor, {type, {dims, dims + rank}, {strides, strides + rank}});
}
int cudnnGetTensorNdDescriptor(TensorDescriptor* descriptor, int room, int* type, int* rank, int* dims, int* strides) {
  *rank = static_cast<int>(descriptor->dims.size());
  std::copy_n(descriptor->dims.begin(), std::min(room, *rank), dims);
  std::copy_n(descriptor->strides.begin(), std::min(room, *rank), strides);
  return give(type, descriptor->type);
}

int cudnnGetReductionIndicesSize(void*, void*, void*, void*, size_t* bytes) { return give<size_t>(bytes, 0); }
int cudnnGetReductionWorkspaceSize(void*, void*, void*, void*, size_t* bytes) { return give<size_t>(bytes, 0); }
int cudnnDropoutGetStatesSize(void*, size_t* bytes) { return give<size_t>(bytes, 0); }
int cudnnGetRNNTempSpaceSizes(void*, void*, int, void*, size_t* workspace, size_t* reserve) {
  give<size_t>(reserve, 0);
  return give<size_t>(workspace, 0);
}

/// The graph API offers one engine, with no notes and no knobs.
int cudnnBackendCreateDescriptor(int /*type*/, int** descriptor) { return give(descriptor, new int); }
int cudnnBackendDestroyDescriptor(int* descriptor) {
  delete descriptor;
  return kSuccess;
}
int cudnnBackendGetAttribute(void*, AttributeName name, AttributeType type, int64_t room, int64_t* count, void* out) {
  const bool isWorkspace = name == kConfigWorkspaceSize || name == kPlanWorkspaceSize;
  const bool isKnown =
      isWorkspace || name == kHeuristicResults || name == kConfigEngine || name == kEngineCount || name == kEngineIndex;
  const int64_t value = isWorkspace ? stand_in::setting("STAND_IN_WORKSPACE", 0) : int64_t{name == kEngineCount};
  if (room > 0 && type == kInt64) give(static_cast<int64_t*>(out), value);
  if (room > 0 && type == kInt32) give(static_cast<int32_t*>(out), static_cast<int32_t>(value));
  return give(count, int64_t{isKnown});
}
}
