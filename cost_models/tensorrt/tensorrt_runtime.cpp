#include "cost_models/tensorrt/tensorrt_runtime.h"

#include "core/byte_size.h"
#include "cost_models/packing/packed_runtime.h"
#include "cost_models/tensorrt/engine_layers.h"
#include "cost_models/tensorrt/engine_limits.h"

namespace memplan {
namespace {

constexpr int64_t kEngineAlignment = 512;
/// For padded layouts, reformatting and tactic scratch. The one published engine with a known model, ResNet-50,
/// takes 1.14 times its fused live peak.
constexpr int64_t kTacticPercent = 15;

/// The configs that memplan writes limit the builder's workspace to this and what the budget has to spare.
constexpr int64_t kTacticScratchBytes = 256 * kMiB;

/// Less for a program whose buffers are all small at every shape.
int64_t tacticScratchBytes(const AllocationProgram& program) {
  // Unfolding the input of a 7 x 7 convolution takes 49 times its size.
  constexpr int64_t kTimesLargest = 49;
  int64_t largest = 0;
  for (const int64_t bytes : program.weights) largest = std::max(largest, bytes);
  for (const Buffer& buffer : program.buffers) largest = std::max(largest, buffer.bytes.bounds().hi);
  return std::clamp(saturatingMul(largest, kTimesLargest), 32 * kMiB, kTacticScratchBytes);
}

AllocationProgram engineProgram(Graph graph) {
  std::vector<Requirement> refused = engineLimits(graph);
  fuseEngineLayers(graph);
  const AllocationProgram layers = scheduleInOrder(graph, engineStorage(graph));
  AllocationProgram program{
      .weights = layers.weights, .buffers = layers.buffers, .steps = layers.steps, .limits = std::move(refused)};
  // The caller allocates inputs and outputs before the run, and keeps them.
  for (BufferId id = 0; id < program.buffers.size(); ++id) {
    Buffer& buffer = program.buffers[id];
    if (buffer.kind == Buffer::Kind::Activation) continue;
    buffer.kind = Buffer::Kind::Direct;
    program.events.push_back({.buffer = id});
  }
  for (const Event& event : layers.events) {
    if (program.buffers[event.buffer].kind != Buffer::Kind::Direct) program.events.push_back(event);
  }
  return program;
}

class TensorRtRuntime final : public PackedRuntime {
 public:
  TensorRtRuntime(const Graph& graph, const RuntimeOptions& options)
      : PackedRuntime(engineProgram(graph), options, {.alignment = kEngineAlignment, .extraPercent = kTacticPercent}) {
    facts_.name = "TensorRT";
    facts_.description = "TensorRT (an estimate)";
    facts_.isEstimate = true;
    facts_.overhead.workspaceBytes = options.concurrency * tacticScratchBytes(PackedRuntime::sizer().program());
    facts_.sharedArenaFactor = 1;
    facts_.caveats = {
        "TensorRT picks its fusions, layouts and tactics on the GPU that builds the engine, so these figures are "
        "estimates; compare them with the engine's getDeviceMemorySizeV2().",
        "Building the engine needs more memory than running it."};
  }
};

}  // namespace

std::unique_ptr<Runtime> loadTensorRtRuntime(const Graph& graph, const RuntimeOptions& options) {
  return std::make_unique<TensorRtRuntime>(graph, options);
}

}  // namespace memplan
