// Operators that no provider has a kernel for, which the runtime replaces by their definitions.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {

bool expandFunction(WorkGraph& graph, WorkNode& node) {
  if (!node.domain.empty()) return false;
  const TensorId x = node.input(0);
  const auto apply = [&](std::string_view op, llvm::ArrayRef<TensorId> inputs) {
    return addElementwise(graph, op, node, inputs, graph[x].type);
  };
  if (node.is("CastLike")) {
    fuse(graph, {&node}, "Cast", {x}).attributes = nullptr;
  } else if (node.is("Mish")) {
    fuse(graph, {&node}, "Mul", {x, apply("Tanh", {apply("Softplus", {x})})});
  } else if (node.is("HardSwish") && !graph.options().cuda) {
    fuse(graph, {&node}, "Mul", {x, apply("HardSigmoid", {x})});
  } else if (node.is("Swish")) {
    const TensorId alpha = graph.addConstant(node.name, graph[x].type, {});
    // The runtime casts it in every run, so that no fusion sees a constant.
    graph[alpha].role = WorkValue::Role::Overridable;
    fuse(graph, {&node}, "Mul", {x, apply("Sigmoid", {apply("Mul", {x, alpha})})});
  } else {
    return false;
  }
  return true;
}

}  // namespace memplan::ort
