#include "cost_models/tensorrt/tensorrt_runtime.h"

#include "core/byte_size.h"
#include "cost_models/packing/packed_runtime.h"
#include "cost_models/tensorrt/engine_layers.h"

namespace memplan {
namespace {

constexpr int64_t kEngineAlignment = 512;
/// For padded layouts, reformatting and tactic scratch. The one published engine with a known model, ResNet-50,
/// takes 1.14 times its fused live peak.
constexpr int64_t kTacticPercent = 15;

/// The configs that memplan writes limit the builder's workspace to this and what the budget has to spare.
constexpr int64_t kTacticScratchBytes = 256 * kMiB;

AllocationProgram engineProgram(Graph graph) {
  fuseEngineLayers(graph);
  const AllocationProgram layers = scheduleInOrder(graph, engineStorage(graph));
  AllocationProgram program{.weights = layers.weights, .buffers = layers.buffers, .steps = layers.steps};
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
      : PackedRuntime(engineProgram(graph), options, {.alignment = kEngineAlignment, .extraPercent = kTacticPercent}),
        scratchBytes_(options.concurrency * workspaceAllowance(program(), kTacticScratchBytes)) {}

  std::string description() const override { return "TensorRT (an estimate)"; }
  bool isEstimate() const override { return true; }
  OverheadEstimate overhead() const override {
    OverheadEstimate estimate = PackedRuntime::overhead();
    estimate.workspaceBytes = scratchBytes_;
    return estimate;
  }
  std::vector<std::string> caveats() const override {
    return {
        "TensorRT picks its fusions, layouts and tactics on the GPU that builds the engine, so these figures are "
        "estimates; compare them with the engine's getDeviceMemorySizeV2().",
        "Building the engine needs more memory than running it."};
  }

 private:
  int64_t scratchBytes_;
};

}  // namespace

std::unique_ptr<Runtime> loadTensorRtRuntime(const Graph& graph, const RuntimeOptions& options) {
  return std::make_unique<TensorRtRuntime>(graph, options);
}

}  // namespace memplan
