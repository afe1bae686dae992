#pragma once

#include "cost_models/ort/graph/work_graph.h"

/// What ONNX Runtime's kernel registrations say of a node.
namespace memplan::ort {

/// Whether the CUDA provider takes the node, given its opset, types and attributes. An operator of another domain
/// counts as taken, which errs high.
bool hasCudaKernel(const WorkGraph& graph, const WorkNode& node);
/// Whether the node reads 16-bit floats, which the CPU provider on x86-64 must widen for this operator.
bool lacksCpuKernel(const WorkGraph& graph, const WorkNode& node);

/// Whether the node's CUDA kernel takes this input from host memory.
bool readsFromHost(const WorkNode& node, size_t slot);
/// Whether the node's CUDA kernel leaves its outputs in host memory.
bool writesToHost(const WorkNode& node);

/// Whether the first output always shares the buffer of the first input.
bool aliasesInput(const WorkNode& node);
/// The input that the first output may overwrite.
std::optional<size_t> inPlaceInput(const WorkGraph& graph, const WorkNode& node);

/// What a CUDA kernel allocates when the model is loaded, and keeps.
int64_t bytesHeldByKernel(const WorkGraph& graph, const WorkNode& node);

inline bool isHalf(DataType type) { return type == DataType::Float16 || type == DataType::BFloat16; }

}  // namespace memplan::ort
