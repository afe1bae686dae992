#pragma once

#include "cost_models/ort/graph/work_graph.h"

/// The runtime's graph optimisations, as far as they change which tensors exist. Each returns whether it changed the
/// graph. One that takes a node tries its pattern there; optimize.cpp gives their order and the runtime's names.
namespace memplan::ort {

/// Rewrites and places the graph as ONNX Runtime does when it loads a model.
void optimize(WorkGraph& graph);

// functions.cpp
bool expandFunction(WorkGraph& graph, WorkNode& node);

// local_rules.cpp
bool applyLocalRules(WorkGraph& graph, WorkNode& node);

// constants.cpp
bool shareConstants(WorkGraph& graph);
bool mergeEqualNodes(WorkGraph& graph);
bool foldConstants(WorkGraph& graph, WorkNode& node);

// reshape_fusions.cpp
bool fuseReshape(WorkGraph& graph, WorkNode& node);

// slice_fusions.cpp
bool fuseSpaceToDepth(WorkGraph& graph, WorkNode& node);
bool fuseSlicesToSplit(WorkGraph& graph);
bool fuseRangeGather(WorkGraph& graph, WorkNode& node);

// matmul_fusions.cpp
bool fuseGemmSum(WorkGraph& graph, WorkNode& node);
bool fuseGemmTranspose(WorkGraph& graph, WorkNode& node);
/// Spares the projections of an attention, which the runtime hopes to fuse later.
bool fuseMatMulAddOutsideAttention(WorkGraph& graph, WorkNode& node);
bool fuseMatMulAdd(WorkGraph& graph, WorkNode& node);
bool fuseMatMulTranspose(WorkGraph& graph, WorkNode& node);
bool fuseMatMulScale(WorkGraph& graph, WorkNode& node);
bool fuseMatMulNBitsBias(WorkGraph& graph, WorkNode& node);

// activation_fusions.cpp
bool fuseGelu(WorkGraph& graph, WorkNode& node);
bool fuseBiasGelu(WorkGraph& graph, WorkNode& node);
bool fuseFastGelu(WorkGraph& graph, WorkNode& node);
bool fuseQuickGelu(WorkGraph& graph, WorkNode& node);
bool fuseSwiGlu(WorkGraph& graph, WorkNode& node);
bool fuseBiasSoftmax(WorkGraph& graph, WorkNode& node);

// norm_fusions.cpp
bool fuseLayerNorm(WorkGraph& graph, WorkNode& node);
bool fuseRmsNorm(WorkGraph& graph, WorkNode& node);
bool fuseSkipLayerNorm(WorkGraph& graph, WorkNode& node);
bool fuseSkipLayerNormBias(WorkGraph& graph, WorkNode& node);

// transpose_pushing.cpp
bool pushTransposes(WorkGraph& graph);
bool pushTransposesOnCpu(WorkGraph& graph);
/// Those that move the channels go on whatever it costs, except into a Concat.
bool pushLayoutTransposes(WorkGraph& graph);

// channels_last.cpp
/// Names a node at which prefer_nhwc is not modelled; empty where there is none.
std::string whyNotChannelsLast(WorkGraph& graph);
/// Throws Undecided where there is such a node.
void moveChannelsLast(WorkGraph& graph);

// quantization.cpp
bool propagateQuantization(WorkGraph& graph);
bool duplicateDequantize(WorkGraph& graph, WorkNode& node);
bool dropSecondRoundTrip(WorkGraph& graph, WorkNode& node);
/// After Transposes have moved: drops pairs that enclose nothing, and encloses each Transpose again.
bool repairQuantizedUnits(WorkGraph& graph);

// cpu_fusions.cpp
bool fuseCpuActivation(WorkGraph& graph, WorkNode& node);
bool fuseCpuConvAdd(WorkGraph& graph, WorkNode& node);

// blocked_layout.cpp
bool blockChannels(WorkGraph& graph);

// casts.cpp
bool widenHalvesOnCpu(WorkGraph& graph);
bool shortenCastChains(WorkGraph& graph);

}  // namespace memplan::ort
