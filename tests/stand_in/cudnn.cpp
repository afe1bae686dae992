// The stand-in for cuDNN 9. Its headers come only with a 400 MB package, so the few numbers needed are given here.
#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "deviceless_workspace.h"
#include "formula_workspace.h"

namespace {

constexpr int kSuccess = 0;

enum AttributeName : int {
  kDilations = 102,
  kFilterStrides = 103,
  kPaddingAfter = 104,
  kPaddingBefore = 105,
  kHeuristicMode = 200,
  kHeuristicResults = 202,
  kConfigEngine = 300,
  kConfigWorkspaceSize = 303,
  kPlanWorkspaceSize = 402,
  kEngineCount = 802,
  kTensorType = 901,
  kTensorDims = 902,
  kTensorStrides = 903,
  kEngineIndex = 1301,
  kEngineNotes = 1303,
};
enum AttributeType : int { kDataType = 1, kInt64 = 3, kMode = 8, kNote = 11, kDescriptor = 15, kInt32 = 23 };
constexpr int kHeuristicB = 1;

/// The attributes by which the operation of each pass names its parts.
struct OperationParts {
  int settings, filter, input, output;
};
constexpr OperationParts kPartsByPass[] = {{702, 703, 704, 705}, {708, 709, 710, 711}, {714, 715, 716, 717}};

/// Each engine is numbered as its one note. ONNX Runtime takes the first, or under use_tf32=0 the second. PyTorch drops
/// the second, and falls back on the third, which takes no workspace, where memory is short.
enum Engine : int { kTensorCore = 0, kDownConverts = 1, kLean = 2, kEngines = 3 };

/// A convolution that cuDNN was asked about.
struct Call {
  stand_in::Convolution convolution;
  std::optional<stand_in::Workspace> workspace;
};

/// Of the graph API. The call and the engine pass from each descriptor to those that are made from it.
struct Descriptor {
  std::map<int, stand_in::Sizes> numbers;
  std::map<int, std::map<int, stand_in::Sizes>> parts;
  std::shared_ptr<Call> call;
  int engine = kTensorCore;
};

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

std::shared_ptr<Call> callOf(Descriptor& operation, stand_in::Convolution::Pass pass) {
  const OperationParts& names = kPartsByPass[pass];
  auto& input = operation.parts[names.input];
  auto& settings = operation.parts[names.settings];
  return std::make_shared<Call>(Call{{.type = static_cast<stand_in::Convolution::Type>(input[kTensorType].at(0)),
                                      .pass = pass,
                                      .input = input[kTensorDims],
                                      .filter = operation.parts[names.filter][kTensorDims],
                                      .output = operation.parts[names.output][kTensorDims],
                                      .strides = settings[kFilterStrides],
                                      .dilations = settings[kDilations],
                                      .channelsLast = input[kTensorStrides].at(1) == 1,
                                      .padsUnevenly = settings[kPaddingBefore] != settings[kPaddingAfter]},
                                     std::nullopt});
}

int64_t workspaceOf(const Descriptor& plan) {
  if (plan.engine == kLean) return 0;
  if (const int64_t fixed = stand_in::setting("STAND_IN_WORKSPACE", -1); fixed >= 0) return fixed;
  if (!plan.call) return 0;
  auto& [convolution, workspace] = *plan.call;
  if (!workspace) {
    const char* command = std::getenv("STAND_IN_CUDNN");
    workspace = command != nullptr ? devicelessWorkspace(command, convolution) : formulaWorkspace(convolution);
  }
  return plan.engine == kTensorCore ? workspace->usual : workspace->withoutTf32;
}

std::optional<int64_t> numberOf(const Descriptor& descriptor, AttributeName name) {
  if (name == kConfigWorkspaceSize || name == kPlanWorkspaceSize) return workspaceOf(descriptor);
  if (name == kEngineIndex || name == kEngineNotes) return descriptor.engine;
  return name == kEngineCount ? std::optional<int64_t>(kEngines) : std::nullopt;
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

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void*, int, int, void*, void*, void*, void*, void*,
                                                             size_t* bytes) {
  return give<size_t>(bytes, 0);
}
int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void*, int, int, void*, void*, void*, void*, void*, void*, void*,
                                                      size_t* bytes) {
  return give<size_t>(bytes, 0);
}
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void*, int, int, void*, void*, size_t* bytes) {
  return give<size_t>(bytes, 0);
}

int cudnnBackendCreateDescriptor(int /*type*/, Descriptor** descriptor) { return give(descriptor, new Descriptor); }
int cudnnBackendDestroyDescriptor(Descriptor* descriptor) {
  delete descriptor;
  return kSuccess;
}

int cudnnBackendSetAttribute(Descriptor* descriptor, int name, AttributeType type, int64_t count, const void* values) {
  if (type == kInt64)
    descriptor->numbers[name].assign(static_cast<const int64_t*>(values), static_cast<const int64_t*>(values) + count);
  if (type == kDataType || type == kMode) descriptor->numbers[name] = {*static_cast<const int*>(values)};
  if (type != kDescriptor) return kSuccess;
  for (const Descriptor* part : std::span(static_cast<Descriptor* const*>(values), count)) {
    if (part == nullptr) continue;
    descriptor->parts[name] = part->numbers;
    if (!part->call) continue;
    descriptor->call = part->call;
    descriptor->engine = part->engine;
  }
  return kSuccess;
}

int cudnnBackendFinalize(Descriptor* descriptor) {
  using enum stand_in::Convolution::Pass;
  for (const auto pass : {kForward, kBackwardData, kBackwardFilter})
    if (descriptor->parts.contains(kPartsByPass[pass].settings)) descriptor->call = callOf(*descriptor, pass);
  if (descriptor->call && descriptor->numbers.contains(kHeuristicMode)) {
    descriptor->call = std::make_shared<Call>(Call{descriptor->call->convolution, std::nullopt});
    descriptor->call->convolution.asksHeuristicB = descriptor->numbers[kHeuristicMode].at(0) == kHeuristicB;
  }
  return kSuccess;
}

int cudnnBackendGetAttribute(Descriptor* descriptor, AttributeName name, AttributeType type, int64_t room,
                             int64_t* count, void* out) {
  if (name == kHeuristicResults || name == kConfigEngine) {
    const int64_t available = name == kConfigEngine ? 1 : kEngines;
    for (int i = 0; i < std::min(room, available); ++i) {
      Descriptor& result = *static_cast<Descriptor**>(out)[i];
      result.call = descriptor->call;
      result.engine = name == kConfigEngine ? descriptor->engine : i;
    }
    return give(count, room > 0 ? std::min(room, available) : available);
  }
  const std::optional<int64_t> number = numberOf(*descriptor, name);
  if (room > 0 && type == kInt64) give(static_cast<int64_t*>(out), number.value_or(0));
  if (room > 0 && (type == kInt32 || (type == kNote && number)))
    give(static_cast<int32_t*>(out), static_cast<int32_t>(number.value_or(0)));
  return give(count, int64_t{number.has_value()});
}
}
