// Only the CPU's convolutions and Gemm apply an activation or a residual Add themselves.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

WorkNode* fusableActivation(const WorkGraph& graph, const WorkNode* node) {
  WorkNode* next = soleReader(graph, node, {"Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Clip"});
  const auto isFixed = [&](TensorId input) { return input == kNoTensor || graph[input].isConstant(); };
  return next != nullptr && llvm::all_of(llvm::drop_begin(next->inputs), isFixed) ? next : nullptr;
}

bool isFloat32OnCpu(const WorkGraph& graph, const WorkNode& node) {
  return node.onCpu && graph.out(node).type == DataType::Float32;
}

}  // namespace

bool fuseCpuActivation(WorkGraph& graph, WorkNode& node) {
  if (!node.isAny({"Conv", "Gemm"}) || !isFloat32OnCpu(graph, node)) return false;
  WorkNode* activation = fusableActivation(graph, &node);
  if (activation == nullptr || (node.is("Gemm") && activation->is("Clip"))) return false;
  WorkNode& fused = fuse(graph, {&node, activation}, "Fused" + node.op, node.inputs, kContribDomain);
  fused.name = node.name;
  fused.attributes = node.attributes;
  return true;
}

bool fuseCpuConvAdd(WorkGraph& graph, WorkNode& node) {
  WorkNode* add = node.is("Conv") && isFloat32OnCpu(graph, node) ? soleReader(graph, &node, {"Add"}) : nullptr;
  if (add == nullptr || node.input(2) == kNoTensor || !surelySame(graph.in(*add, 0).weak, graph.in(*add, 1).weak))
    return false;
  const std::array inputs{node.input(0), node.input(1), node.input(2), otherInput(*add, node.output(0))};
  WorkNode& fused = fuse(graph, {&node, add, fusableActivation(graph, add)}, "FusedConv", inputs, kContribDomain);
  fused.name = node.name;
  fused.attributes = node.attributes;
  return true;
}

}  // namespace memplan::ort
