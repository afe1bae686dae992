#include "measure/diagnose/remedies.h"

#include <fmt/core.h>

#include <cmath>

#include "measure/diagnose/causes.h"

namespace memplan {
namespace {

using Remedies = std::vector<std::string>;

constexpr const char* kSmallerInputs = "smaller inputs or batches";

bool isOfVllm(const LoggedFailure& failure) { return failure.reporter == Reporter::Vllm || failure.isInsideVllm; }

Remedies forTooMuchWork(const LoggedFailure& failure, RequestIdentity identity) {
  if (failure.outcome != Outcome::Failed) return {};
  if (identity == RequestIdentity::Parameter && failure.reporter == Reporter::PyTorch) return {kParameterRemedy};
  if (isOfVllm(failure))
    return {"lower --gpu-memory-utilization, which leaves more beside the KV cache",
            "lower --max-num-seqs or --max-num-batched-tokens"};
  if (failure.reporter == Reporter::LlamaCpp) return {"fewer layers on the GPU (-ngl), or a shorter context (-c)"};
  if (failure.reporter == Reporter::TensorRt) return {"build the engine with smaller maximum shapes in its profile"};
  return {kSmallerInputs};
}

Remedies forLimit(const LoggedFailure& failure) {
  switch (failure.subject) {
    case Subject::ArenaLimit:
      return {"raise gpu_mem_limit, or leave it out",
              "arena_extend_strategy=kSameAsRequested, with which the arena takes less on its way there"};
    case Subject::WorkspaceLimit:
      return {"raise the builder's workspace: set_memory_pool_limit, or trtexec --memPoolSize=workspace:SIZE"};
    case Subject::StartupShare: {
      const auto free = static_cast<double>(failure.figures(Quantity::Free).value_or(0));
      const auto total = static_cast<double>(std::max<int64_t>(failure.figures(Quantity::Total).value_or(0), 1));
      return {fmt::format("--gpu-memory-utilization {:.2f} or less", std::floor(100 * free / total) / 100)};
    }
    default:
      return {
          "raise the memory fraction: set_per_process_memory_fraction(), or per_process_memory_fraction in "
          "PYTORCH_ALLOC_CONF"};
  }
}

Remedies forOtherProcess(const LoggedFailure& failure) {
  Remedies remedies = {
      "free the device, whose processes nvidia-smi lists, or choose another with CUDA_VISIBLE_DEVICES"};
  if (failure.subject == Subject::StartupShare) remedies.push_back("to share it, " + forLimit(failure).front());
  return remedies;
}

Remedies forWeights(const LoggedFailure& failure) {
  if (failure.reporter == Reporter::LlamaCpp)
    return {"fewer layers on the GPU (-ngl)", "a smaller quantisation of the weights"};
  if (isOfVllm(failure)) return {"quantised weights", "spread them: --tensor-parallel-size, or --cpu-offload-gb"};
  if (failure.reporter == Reporter::PyTorch)
    return {"load the weights in 16 bits, or quantised; no batch size changes this",
            "spread them over several devices, or keep some on the host: device_map, FSDP"};
  return {"weights in 16 bits, or quantised; no batch size changes this", "fewer models or instances on this device"};
}

Remedies forWorkspace(const LoggedFailure& failure) {
  if (failure.reporter == Reporter::LlamaCpp)
    return {"a smaller micro-batch (-ub) or context (-c), or flash attention (-fa)", "fewer layers on the GPU (-ngl)"};
  if (failure.reporter == Reporter::TensorRt)
    return {"smaller maximum shapes in the profile", "build while nothing else is on the device"};
  return {"smaller images, tiles or batches: the workspace grows with the convolution's input and output",
          "fp16, which halves it"};
}

Remedies forKvCache(const LoggedFailure& failure) {
  if (failure.reporter == Reporter::LlamaCpp)
    return {"a shorter context (-c)", "a quantised cache (-ctk q8_0 -ctv q8_0), or one on the host (-nkvo)"};
  // vLLM sized the cache itself, and the device did not have that much.
  if (failure.reporter != Reporter::Vllm) return {"lower --gpu-memory-utilization, from which the cache is sized"};
  const std::optional<int64_t> fitting = failure.figures(Quantity::TokensThatFit);
  return {fitting > 0 ? fmt::format("--max-model-len {} or less", *fitting) : "a lower --max-model-len",
          "a higher --gpu-memory-utilization, if nothing else uses the device",
          "--kv-cache-dtype fp8, quantised weights, or --tensor-parallel-size"};
}

Remedies forHost(const LoggedFailure& failure) {
  if (failure.subject == Subject::SharedMemory)
    return {"more shared memory: docker run --shm-size, or --ipc=host",
            "fewer DataLoader workers, or a lower prefetch_factor"};
  if (failure.subject == Subject::PinnedMemory)
    return {"pin less: pin_memory=False, or fewer and smaller batches in flight"};
  Remedies remedies;
  if (failure.subject == Subject::ContainerLimit)
    remedies.emplace_back("raise the limit: docker run --memory, a pod's limits.memory, or Slurm's --mem");
  if (failure.stage == Stage::Loading || failure.reporter == Reporter::LlamaCpp) {
    remedies.emplace_back("smaller or quantised weights, a shorter context, or more RAM or swap");
  } else if (failure.figures(Quantity::Request) || failure.reporter == Reporter::OnnxRuntime) {
    remedies.emplace_back("smaller inputs or batches, or less data held on the host");
  } else {
    remedies.emplace_back(
        "less data held on the host, fewer DataLoader workers, or a lower prefetch_factor; memplan.torch.watch shows "
        "whether it leaks");
  }
  return remedies;
}

}  // namespace

std::vector<std::string> remediesFor(Cause cause, const LoggedFailure& failure, RequestIdentity identity) {
  switch (cause) {
    case Cause::Fragmentation:
      return {"expandable_segments:True; empty_cache() cannot help, as it has just run"};
    case Cause::OtherProcess:
      return forOtherProcess(failure);
    case Cause::Limit:
      return forLimit(failure);
    case Cause::Weights:
      return forWeights(failure);
    case Cause::Workspace:
      return forWorkspace(failure);
    case Cause::KvCache:
      return forKvCache(failure);
    case Cause::HostMemory:
      return forHost(failure);
    case Cause::CorruptSize:
      return {"check the inputs' shapes and values: a negative, overflowed or uninitialised number has become a size",
              "try another version of the runtime, and one thread at a time; more memory cannot help"};
    case Cause::SkippedTactic:
      return {"none is needed if the build ends well; with more free memory or workspace the engine may be faster"};
    default:
      return forTooMuchWork(failure, identity);
  }
}

}  // namespace memplan
