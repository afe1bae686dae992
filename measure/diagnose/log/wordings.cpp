#include "measure/diagnose/log/wordings.h"

namespace memplan {
namespace wording_table {

using enum Wording::Role;

constexpr Circumstances onDevice(Subject subject = Subject::Unknown, Outcome outcome = Outcome::Failed) {
  return {.memory = MemoryKind::Device, .subject = subject, .outcome = outcome};
}
constexpr Circumstances onHost(Subject subject = Subject::Unknown, Outcome outcome = Outcome::Failed) {
  return {.memory = MemoryKind::Host, .subject = subject, .outcome = outcome};
}
constexpr Circumstances during(Stage stage, Subject subject = Subject::Unknown) {
  return {.stage = stage, .subject = subject};
}

constexpr Circumstances kRetried = onDevice(Subject::Unknown, Outcome::Survived);
constexpr Circumstances kSuspected = onDevice(Subject::Unknown, Outcome::Suspected);
constexpr Circumstances kKilled = onHost(Subject::Unknown, Outcome::Suspected);
constexpr Circumstances kSkipped = {{}, MemoryKind::Device, Stage::Building, Subject::Tactic, Outcome::Survived};
constexpr Circumstances kCacheRefused = {{}, MemoryKind::Device, Stage::Loading, Subject::KvCache};

// One row to a line.
// clang-format off
std::vector<WordingGroup> groups() {
  return {
  {"PyTorch 1.0 to 2.16, c10/cuda/CUDACachingAllocator.cpp", Reporter::PyTorch, {
    {"Tried to allocate more than 1EB", Reports, onDevice(Subject::Overflow)},
    {"Tried to allocate {segment}", Reports, onDevice()},
    {"{Error|Exception}: {CUDA|HIP|XPU|MPS backend} out of memory", Reports, onDevice()},
    {"CUDA out of memory{.|}{alone}", Reports, onDevice()},
    {"(GPU {device}; {total} total capacity", Details},
    {"; {allocated} already allocated", Details},
    {"; {free} free", Details},
    {"; {unallocated} cached", Details},
    {"{;|.} {limit} allowed", Details},
    {"; {reserved} reserved in total", Details},
    {"GPU {device} has a", Details},
    {"total {capacity|capacty} of {total}", Details},
    {"of which {free} is free", Details},
    {"this process has {this process} memory in use", Details},
    {"Process {n} has {some process} memory in use", Details},
    {"allocated memory {allocated} is allocated by PyTorch", Details},
    {"and {unallocated} is reserved by PyTorch", Details},
    {"would exceed per_process_memory_fraction", Reports, onDevice(Subject::FractionLimit)},
    {"failed with OOM on device {device} while trying to {allocate|map} {segment}", Reports, kRetried}}},
  {"PyTorch, c10/cuda/CUDAMallocAsyncAllocator.cpp", Reporter::PyTorch, {
    {"{Error:|Message:|!!!|} Allocation on device {device} would exceed allowed memory", Reports, onDevice()},
    {"{Error:|Message:|!!!} Allocation on device", Reports, onDevice()},
    {"Allocation on device{alone}", Reports, onDevice()},
    {"Currently allocated : {allocated}", Details},
    {"Requested{ size|} : {request}", Details},
    {"Device limit : {total}", Details},
    {"Free (according to CUDA): {free}", Details},
    {"memory fraction) : {limit}", Details}}},
  {"PyTorch, c10/core/impl/alloc_cpu.cpp and aten/src/ATen", Reporter::PyTorch, {
    {"DefaultCPUAllocator: {can't allocate|not enough} memory: you tried to allocate {request}", Reports, onHost()},
    {"DefaultCPUAllocator: {can't allocate|not enough} memory", Reports, onHost()},
    {"Storage size calculation overflowed", Reports, {.subject = Subject::Overflow}},
    {"Unable to find a valid cuDNN algorithm", Reports, onDevice(Subject::Workspace, Outcome::Suspected)}}},
  {"PyTorch, torch/csrc/DataLoader.cpp", Reporter::PyTorch, {
    {"{workers are out of|caused by insufficient} shared memory", Reports, onHost(Subject::SharedMemory)},
    {"unable to {write to file </torch_|allocate shared memory(shm)}", Reports, onHost(Subject::SharedMemory)},
    {"is killed by signal: Killed", Reports, kKilled}}},
  {"PyTorch, memory_summary() in torch/cuda/memory.py", Reporter::PyTorch, {
    {"memory summary, device ID {device}", Summarises},
    {"CUDA OOMs: {failures}", Summarises},
    {"Allocated memory | {size} | {allocated}", Summarises},
    {"GPU reserved memory | {size} | {reserved}", Summarises},
    {"Non-releasable memory | {unallocated}", Summarises}}},
  {"Python's tracebacks through PyTorch, Transformers and Accelerate", Reporter::Unknown, {
    {"Traceback (most recent call last)", Restarts},
    {"{module._apply(fn)|param_applied = fn(param)|return self._apply(}", Leads, during(Stage::Loading)},
    {"module.py\", line {n}, in {_apply|convert}", Leads, during(Stage::Loading)},
    {"{in from_pretrained|.from_pretrained(cls|in caching_allocator_warmup}", Leads, during(Stage::Loading)},
    {"in {_|}load_{state_dict|pretrained_model|checkpoint|model|weights}", Leads, during(Stage::Loading)},
    {"in {set_module_tensor_to_device|default_restore_location|create_weights}", Leads, during(Stage::Loading)},
    {"{in forward|_call_impl|in generate|in profile_run|in _dummy_run|in capture_model}", Leads, during(Stage::Running)},
    {"{in backward|run_backward(|in training_step|optimizer.step(|in _init_group}", Leads, during(Stage::Training)},
    {"{cudart().cudaMemGetInfo|torch._C._cuda_setDevice|torch._C._cuda_init}", Leads, {.subject = Subject::Context}},
    {"{data.pin_memory(|in pin memory thread}", Leads, onHost(Subject::PinnedMemory)}}},

  {"ONNX Runtime, core/framework/bfc_arena.cc", Reporter::OnnxRuntime, {
    {"Failed to allocate memory for requested buffer of size {request rounded}", Reports},
    {"Available memory of {available bytes} is smaller than requested bytes of {request rounded}", Reports, {.subject = Subject::ArenaLimit}}}},
  {"ONNX Runtime, sequential_executor.cc, inference_session.cc and safeint.h, and its C# and Triton callers", Reporter::OnnxRuntime, {
    {"{[E:onnxruntime|[ONNXRuntimeError]|[ErrorCode:|onnx runtime error}", Restarts},
    {"while running {op} node. Name:{node}", Leads, during(Stage::Running)},
    {"while running {op} node.", Leads, during(Stage::Running)},
    {"SafeIntOnOverflow", Reports, {.subject = Subject::Overflow}},
    {"{Exception during initialization|in _create_inference_session|Deserialize tensor}", Leads, during(Stage::Loading)},
    {"{UNAVAILABLE:|version {n}:} Internal: onnx runtime error", Leads, during(Stage::Loading)},
    {"InferenceSession.{Init|.ctor}", Details, during(Stage::Loading)}}},
  {"ONNX Runtime, core/providers/cuda/cuda_call.cc", Reporter::OnnxRuntime, {
    {"{CUDA|HIP} failure 2: out of memory", Reports, onDevice()},
    {"{CUBLAS|CUDNN|CUFFT} failure {n}: {word}_ALLOC{ATION|}_FAILED", Reports, onDevice()},
    {"; GPU={device}", Details},
    {"expr={cudaSetDevice|cudaMemGetInfo}", Details, onDevice(Subject::Context)},
    {"expr={cublas|cublasLt|cudnn}Create(", Details, onDevice(Subject::LibraryHandle)},
    {"expr={cudnnFind|cudnnConvolution}", Details, onDevice(Subject::Workspace)},
    {"expr=cudaMallocHost", Details, onHost(Subject::PinnedMemory)}}},
  {"ONNX Runtime on DirectML: the code is E_OUTOFMEMORY, and Windows translates the words", Reporter::Unknown, {
    {"{) 8007000E|0x8007000E|E_OUTOFMEMORY}", Reports},
    {"Not enough {memory resources are|storage is} available to complete this operation", Reports}}},

  {"TensorRT 7 to 11, its logger", Reporter::TensorRt, {
    {"Requested amount of {GPU |}memory ({request}) could not be allocated", Reports, onDevice()},
    {"Requested size was {request}", Reports, onDevice()},
    {"{Error Code 2: OutOfMemory|OutOfMemory Error in}", Reports, onDevice()},
    {"{Cuda Runtime|Cuda Driver|Cuda Error in {word}: 2} (out of memory)", Reports, onDevice()},
    {"CUDA initialization failure with error{:|} 2{.| Please}", Reports, onDevice(Subject::Context)},
    {"Tactic Device request: {request} Available: {available}", Reports, kSkipped},
    {"Skipping tactic {word} due to {insufficient|insuficient} memory on requested size of {request unsure} detected", Concludes, kSkipped},
    {"Skipping tactic {word} due to oom error", Concludes, kSkipped},
    {"{Skipping tactic|Get cuda error during}", Details, kSkipped},
    {"error {{n}|} allocating {request bytes}-byte buffer", Reports, kSkipped},
    {"Some tactics do not have sufficient workspace", Concludes, kSkipped},
    {"Could not find any implementation for node {node}", GivesUp, {{}, MemoryKind::Device, Stage::Building, Subject::EveryTactic}},
    {"due to insufficient workspace", Concludes, {{}, MemoryKind::Device, Stage::Building, Subject::WorkspaceLimit}},
    {"resizePhysical", Surrounds, during(Stage::Building, Subject::Tactic)},
    {"{globWriter.cpp|optimizer.cpp::|builder.cpp::|in buildSerializedNetwork}", Surrounds, during(Stage::Building)},
    {"{readEngineFromArchive|deserializeEngine|deserializeCudaEngine|deserialize_cuda_engine|WeightsPtr.cpp}", Surrounds, during(Stage::Loading)},
    {"{executionContext.cpp|createExecutionContext|create_execution_context}", Surrounds, during(Stage::Running)},
    {"{Engine generation completed|Engine built in|&&&& PASSED}", Succeeds}}},

  {"vLLM, vllm/v1/core/kv_cache_utils.py and vllm/worker/worker.py", Reporter::Vllm, {
    {"max seq len ({wanted tokens}) is larger than the maximum number of tokens that can be stored in KV cache ({fitting tokens})", Reports, kCacheRefused},
    {"max seq len ({wanted tokens}), {(|}{request} KV cache is needed", Reports, kCacheRefused},
    {"available KV cache memory ({available})", Details},
    {"estimated maximum model length is {fitting tokens}", Details},
    {"No available memory for the cache blocks", Reports, kCacheRefused},
    {"Free memory on device {cuda:{n}|} ({free number}/{total}) on startup is less than", Reports, {{}, MemoryKind::Device, Stage::Loading, Subject::StartupShare}},
    {"{Error: CUDA|} out of memory occurred when warming up", Reports, {{}, MemoryKind::Device, Stage::Running}}}},
  {"Python's tracebacks through vLLM", Reporter::Vllm, {
    {"in {_allocate_kv_cache|initialize_kv_cache_tensors|_init_cache_engine}", Leads, during(Stage::Loading, Subject::KvCache)},
    {"/vllm/{v1|worker|engine|model_executor|attention}/", Leads}}},

  {"llama.cpp, the backends under ggml/src", Reporter::LlamaCpp, {
    {"allocating {request} on device {device}: {cuda|hip}Malloc failed", Reports, onDevice()},
    {"Device memory allocation of size {request bytes} failed", Reports, onDevice()},
    {"ErrorOutOfDeviceMemory", Echoes, onDevice()},
    {"kIOGPUCommandBufferCallbackErrorOutOfMemory", Reports, onDevice()},
    {"current device: {device}{, in function ggml|}", Details},
    {"ggml_gallocr_reserve", Surrounds, {.subject = Subject::ComputeBuffer}},
    {"failed to allocate buffer, size = {request}", Reports, onDevice()},
    {"failed to allocate {request} of pinned memory{: out of memory|}", Concludes, onHost(Subject::PinnedMemory, Outcome::Survived)},
    {"insufficient memory (attempted to allocate {request})", Reports, onHost()},
    {"cpu_buffer_type_alloc_buffer: failed to allocate buffer of size {request bytes}", Echoes, onHost()},
    {"failed to allocate {CPU|CPU_{word}|{word}_Host} buffer of size {request bytes}", Echoes, onHost()},
    {"failed to allocate {CUDA|ROCm|Vulkan|SYCL|MTL}{device} buffer of size {request bytes}", Echoes, onDevice()}}},
  {"llama.cpp, src/llama-model.cpp, llama-kv-cache.cpp and llama-context.cpp", Reporter::LlamaCpp, {
    {"unable to allocate {CPU|CPU_{word}|{word}_Host} buffer", Concludes, {{}, MemoryKind::Host, Stage::Loading}},
    {"unable to allocate {word} buffer", Concludes, during(Stage::Loading)},
    {"failed to allocate buffer for kv cache", Concludes, during(Stage::Loading, Subject::KvCache)},
    {"failed to allocate compute {pp |tg |}buffers", Concludes, {.subject = Subject::ComputeBuffer}},
    {"retrying without pipeline parallelism", Concludes, onDevice(Subject::ComputeBuffer, Outcome::Survived)},
    {"error loading model", Details, during(Stage::Loading)}}},

  {"JAX and TensorFlow: XLA's tsl/framework/bfc_allocator.cc and its callers", Reporter::Xla, {
    {"Allocator ({cpu|mklcpu|{word}_host_bfc}) ran out of memory trying to allocate {request}", Reports, onHost()},
    {"ran out of memory trying to allocate {request}", Reports, onDevice()},
    {"{The caller indicates that this is not a failure|with freed_by_count=}", Details, kRetried},
    {"Out of memory while trying to allocate {request}", Reports, onDevice()},
    {"RESOURCE_EXHAUSTED: Out of memory allocating {request}", Reports, onHost()},
    {"RESOURCE_EXHAUSTED: Failed to allocate request for {request}", Reports, onDevice()},
    {"Ran out of memory in memory space", Reports, onDevice()},
    {"on device ordinal {device}", Details},
    {"OOM when allocating tensor", Echoes},
    {"{device:GPU:|by allocator GPU_}{device}", Details, onDevice()},
    {"by allocator {cpu|mklcpu}", Details, onHost()},
    {"failed to allocate {size} ({request}) from device: CUDA_ERROR_OUT_OF_MEMORY{: out of memory|}", Concludes, kRetried}}},

  {"Linux, mm/oom_kill.c", Reporter::System, {
    {"Memory cgroup out of memory", Reports, onHost(Subject::ContainerLimit)},
    {"Out of memory{ (oom_kill_allocating_task)|}: Kill{ed|} process", Reports, onHost()},
    {"invoked oom-killer", Reports, onHost()},
    {"anon-rss:{this process}", Reports, onHost()}}},
  {"what reports the kernel's kill: Slurm, Kubernetes, Docker, systemd, Ray", Reporter::System, {
    {"{Detected {n} oom-kill|Detected {n} oom_kill|Exceeded job memory limit|task {n}: Out Of Memory}", Reports, onHost(Subject::ContainerLimit)},
    {"{Reason: OOMKilled|OOMKilled: true|/{n} OOMKilled}", Reports, onHost(Subject::ContainerLimit)},
    {"{killed by the OOM killer|Failed with result 'oom-kill'|due to the node running low on memory}", Reports, onHost()}}},
  {"what reports a SIGKILL: shells, torchrun, subprocess, Docker", Reporter::System, {
    {"Killed{alone}", Reports, kKilled},
    {"line {n}: {n} Killed", Reports, kKilled},
    {"{Signal 9 (SIGKILL)|died with <Signals.SIGKILL|terminated with signal SIGKILL|exitcode: -9|return code = -9}", Reports, kKilled},
    {"{exit|exited with} code{:|} 137", Reports, kKilled}}},

  {"CUDA and its libraries, through any program", Reporter::Unknown, {
    {"{std::bad_alloc: |}{cudaErrorMemoryAllocation|out_of_memory: CUDA error|CUDA_ERROR_OUT_OF_MEMORY|hipErrorOutOfMemory}", Reports, onDevice()},
    {"{CUDA|HIP|ROCm|cudaMalloc} {runtime |driver |}{error|failed|failure}{ 2| (2)|}{:|} out of memory", Reports, onDevice()},
    {"Out of memory allocating {request} (allocated so far", Reports, onDevice()},
    {"{CUBLAS|CUDNN|CUSPARSE|CUSOLVER}_STATUS_ALLOC_FAILED", Reports, onDevice(Subject::LibraryHandle)},
    {"{CUBLAS|CUDNN}_STATUS_NOT_INITIALIZED", Reports, onDevice(Subject::LibraryHandle, Outcome::Suspected)},
    {"NVML_SUCCESS == r INTERNAL ASSERT FAILED", Reports, kSuspected}}},
  {"the host's allocators: C++, Python, NumPy, Windows, Ollama", Reporter::Unknown, {
    {"{std::bad_alloc|: bad allocation|[Errno 12] Cannot allocate memory|The paging file is too small}", Reports, onHost()},
    {"MemoryError{:|}{alone}", Reports, onHost()},
    {"Unable to allocate {request} for an array", Reports, onHost()},
    {"requires more system memory ({request}) than is available ({available})", Reports, {{}, MemoryKind::Host, Stage::Loading}}}},
  {"any program: the last resort for a wording that is not listed", Reporter::Unknown, {
    {"{failed|unable} to allocate {request}", Mentions},
    {"failed to allocate {device |GPU |}memory", Mentions},
    {"OutOfMemory{Error|Exception}{one word}", Mentions},
    {"{out of memory|insufficient memory|not enough memory|not enough GPU memory|cannot allocate memory}{in error}", Mentions}}},
  {"advice and source code in a healthy log", Reporter::Unknown, {
    {"out of memory {error|issue|problem}", Details},  // It adds nothing, but is longer than the mention in it.
    {"{running|run|runs|no|without|avoid} out of memory", Advises},
    {"{If you|In case of|To avoid|To prevent|may cause|can cause|may lead to|might see|may see|except torch}", Advises}}}};
}
// clang-format on

}  // namespace wording_table

std::span<const WordingGroup> allWordings() {
  static const std::vector<WordingGroup> groups = wording_table::groups();
  return groups;
}

}  // namespace memplan
