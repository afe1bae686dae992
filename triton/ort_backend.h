#pragma once

#include "core/domain.h"
#include "core/graph.h"
#include "job/runtime_options.h"
#include "triton/model_config.h"

/// How Triton's onnxruntime backend sets up a session.
namespace memplan::triton {

/// Throws Undecided for a config whose memory is not modelled, and BadInput for a value that the backend refuses.
Settings sessionSettings(const ModelConfig& config, bool onGpu);
/// Those that the config gives to the CUDA accelerator, and that the backend then resets.
std::vector<std::string> ignoredSettings(const ModelConfig& config);

/// The most that an instance's inputs take. The backend gathers a batch in buffers of its own, beside the arena.
int64_t gatheredInputBytes(const Graph& graph, const Domain& shapes);

}  // namespace memplan::triton
