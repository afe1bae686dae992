#include "measure/validate/ort_session.h"

#include <fmt/core.h>
#include <llvm/ADT/ScopeExit.h>
#include <sys/mman.h>

#include <cstring>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr int kOrtLogFatalOnly = 4;

/// The tensors of one run, and the host memory behind them.
class HostTensors {
 public:
  HostTensors(const OrtApi& api, void* hostMemory) : api_(api), hostMemory_(hostMemory) {}
  HostTensors(const HostTensors&) = delete;
  HostTensors& operator=(const HostTensors&) = delete;
  ~HostTensors() {
    for (void* value : values_) api_.invoke<void>(OrtCall::ReleaseValue, value);
    for (const auto& [data, bytes] : mappings_) munmap(data, bytes);
  }

  /// Pages of zeros cost nothing unless `isResident`.
  void add(const Feed& feed, bool isResident) {
    const int type = static_cast<int>(feed.type);
    if (feed.type == DataType::String) {
      void* allocator = api_.create(OrtCall::GetAllocatorWithDefaultOptions);
      values_.push_back(
          api_.create(OrtCall::CreateTensorAsOrtValue, allocator, feed.shape.data(), feed.shape.size(), type));
      return;
    }
    const auto bytes = static_cast<size_t>(feed.bytes);
    void* data = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (isResident ? MAP_POPULATE : MAP_NORESERVE), -1, 0);
    if (data == MAP_FAILED) throw OrtFailure(fmt::format("the host is out of memory for input {}", quote(feed.name)));
    mappings_.emplace_back(data, bytes + 1);
    for (size_t at = 0; !feed.content.empty() && at < bytes; at += feed.content.size())
      feed.content.copy(static_cast<char*>(data) + at, bytes - at);
    values_.push_back(api_.create(OrtCall::CreateTensorWithDataAsOrtValue, hostMemory_, data, bytes, feed.shape.data(),
                                  feed.shape.size(), type));
  }

  /// Room for the runtime to put `count` more, after which nothing may be added.
  void** receive(size_t count) {
    values_.resize(values_.size() + count);
    return values_.data() + values_.size() - count;
  }
  void** values() { return values_.data(); }

 private:
  const OrtApi& api_;
  void* hostMemory_;
  std::vector<void*> values_;
  std::vector<std::pair<void*, size_t>> mappings_;
};

void* createArenaConfig(const OrtApi& api, const ArenaConfig& arena) {
  const std::pair<const char*, int64_t> entries[] = {
      {"max_mem", arena.limit == kInfinity ? 0 : arena.limit},
      {"arena_extend_strategy", static_cast<int64_t>(arena.strategy)},
      {"initial_chunk_size_bytes", arena.initialChunkBytes},
      {"max_dead_bytes_per_chunk", arena.maxDeadBytes},
      {"initial_growth_chunk_size_bytes", arena.initialGrowthBytes},
      {"max_power_of_two_extend_bytes", arena.maxExtendBytes},
  };
  std::vector<const char*> keys;
  std::vector<size_t> values;
  for (const auto& [key, value] : entries) {
    keys.push_back(key);
    values.push_back(value);
  }
  return api.create(OrtCall::CreateArenaCfgV2, keys.data(), values.data(), keys.size());
}

}  // namespace

void* OrtSession::memoryInfo(const OrtApi& api, bool cuda, bool isArena) {
  return api.create(OrtCall::CreateMemoryInfo, cuda ? "Cuda" : "Cpu", isArena ? 1 : 0, /*device*/ 0,
                    /*default type*/ 0);
}

OrtSession::OrtSession(const OrtApi& api, OrtSessionSetup setup)
    : api_(api),
      setup_(std::move(setup)),
      hostMemory_(memoryInfo(api, false, false)),
      arenaMemory_(memoryInfo(api, setup_.settings.cuda, true)) {
  void* environment = api_.create(OrtCall::CreateEnv, kOrtLogFatalOnly, "memplan");
  api_.call(OrtCall::DisableTelemetryEvents, environment);
  session_ = api_.create(OrtCall::CreateSession, environment, setup_.modelPath.c_str(), sessionOptions(environment));
  if (setup_.settings.usesArena && setup_.allocator == nullptr)
    allocator_ = api_.create(OrtCall::CreateAllocator, session_, arenaMemory_);
  runOptions_ = api_.create(OrtCall::CreateRunOptions);
  if (setup_.settings.shrinksAfterRun && allocator_ != nullptr)
    api_.call(OrtCall::AddRunConfigEntry, runOptions_, "memory.enable_memory_arena_shrinkage",
              setup_.settings.cuda ? "gpu:0" : "cpu:0");
}

void OrtSession::presize(int64_t bytes) {
  if (allocator_ == nullptr || bytes == 0) return;
  api_.call(OrtCall::AllocatorFree, allocator_,
            api_.create(OrtCall::AllocatorAlloc, allocator_, static_cast<size_t>(bytes)));
}

void OrtSession::run(const std::vector<Feed>& feeds) const {
  HostTensors tensors(api_, hostMemory_);
  std::vector<const char*> inputs;
  for (const Feed& feed : feeds) {
    tensors.add(feed, !setup_.settings.cuda);
    inputs.push_back(feed.name.c_str());
  }
  std::vector<const char*> outputs;
  outputs.reserve(setup_.outputs.size());
  for (const std::string& output : setup_.outputs) outputs.push_back(output.c_str());

  if (!setup_.ioBinding) {
    void** results = tensors.receive(outputs.size());
    api_.call(OrtCall::Run, session_, runOptions_, inputs.data(), tensors.values(), inputs.size(), outputs.data(),
              outputs.size(), results);
    return;
  }
  void* binding = api_.create(OrtCall::CreateIoBinding, session_);
  const auto release = llvm::make_scope_exit([&] { api_.invoke<void>(OrtCall::ReleaseIoBinding, binding); });
  for (size_t i = 0; i < inputs.size(); ++i) api_.call(OrtCall::BindInput, binding, inputs[i], tensors.values()[i]);
  for (const char* output : outputs) api_.call(OrtCall::BindOutputToDevice, binding, output, arenaMemory_);
  api_.call(OrtCall::RunWithBinding, session_, runOptions_, binding);
}

std::optional<int64_t> OrtSession::arenaBytes() const {
  if (allocator_ == nullptr || !api_.hasArenaStatistics()) return std::nullopt;
  void* statistics = api_.create(OrtCall::AllocatorGetStats, allocator_);
  const auto release = llvm::make_scope_exit([&] { api_.invoke<void>(OrtCall::ReleaseKeyValuePairs, statistics); });
  const auto* total = api_.invoke<const char*>(OrtCall::GetKeyValue, statistics, "TotalAllocated");
  return total != nullptr ? std::optional<int64_t>(std::strtoll(total, nullptr, 10)) : std::nullopt;
}

void* OrtSession::sessionOptions(void* environment) const {
  const OrtSettings& settings = setup_.settings;
  void* options = api_.create(OrtCall::CreateSessionOptions);
  api_.call(OrtCall::SetSessionLogSeverityLevel, options, kOrtLogFatalOnly);
  api_.call(OrtCall::SetSessionGraphOptimizationLevel, options, settings.optimizationLevel);
  if (!settings.memoryPatterns) api_.call(OrtCall::DisableMemPattern, options);
  if (!settings.usesArena) api_.call(OrtCall::DisableCpuMemArena, options);
  if (settings.weightsOutsideArena)
    api_.call(OrtCall::AddSessionConfigEntry, options, "session.use_device_allocator_for_initializers", "1");
  if (settings.cuda) appendCudaProvider(options);
  if (shareAllocator(environment))
    api_.call(OrtCall::AddSessionConfigEntry, options, "session.use_env_allocators", "1");
  return options;
}

/// An arena option that is no provider option reaches the session only through an allocator of the environment.
bool OrtSession::shareAllocator(void* environment) const {
  if (setup_.allocator != nullptr) {
    api_.call(OrtCall::RegisterAllocator, environment, setup_.allocator);
    return true;
  }
  const ArenaConfig& arena = setup_.settings.arena;
  const ArenaConfig byProvider =
      setup_.settings.cuda ? ArenaConfig{.strategy = arena.strategy, .limit = arena.limit} : ArenaConfig();
  if (arena == byProvider || !setup_.settings.usesArena) return false;
  void* config = createArenaConfig(api_, arena);
  if (setup_.settings.cuda) {
    api_.call(OrtCall::CreateAndRegisterAllocatorV2, environment, "CUDAExecutionProvider", arenaMemory_, config,
              nullptr, nullptr, size_t{0});
  } else {
    api_.call(OrtCall::CreateAndRegisterAllocator, environment, arenaMemory_, config);
  }
  return true;
}

void OrtSession::appendCudaProvider(void* options) const {
  const Settings settings = setup_.settings.changed();
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    if (ortPlaceOf(key, /*cuda=*/true) == OrtPlace::Provider)
      keys.push_back(key.c_str()), values.push_back(value.c_str());
  }
  try {
    void* provider = api_.create(OrtCall::CreateCudaProviderOptions);
    api_.call(OrtCall::UpdateCudaProviderOptions, provider, keys.data(), values.data(), keys.size());
    api_.call(OrtCall::AppendCudaProvider, options, provider);
  } catch (const OrtFailure& failure) {
    throw BadInput(
        fmt::format("ONNX Runtime's CUDA provider cannot be loaded ({}); install the CUDA and cuDNN "
                    "libraries that it names, as with pip install 'onnxruntime-gpu[cuda,cudnn]'",
                    failure.summary()));
  }
}

}  // namespace memplan
