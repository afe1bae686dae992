#include "cli/emit/reported_dims.h"

#include "cost_models/ort/graph/passes/passes.h"
#include "cost_models/ort/ort_settings.h"

namespace memplan {
namespace {

std::vector<std::vector<int64_t>> dimsInOnnxRuntime(const Graph& model, const RuntimeOptions& options) {
  const OrtSettings settings = options.isOrt() ? parseOrtSettings(options) : OrtSettings();
  ort::WorkGraph graph(model, model.main,
                       {.cuda = settings.cuda,
                        .minorVersion = modelledOrtMinor(options.isOrt() ? options.version : std::nullopt),
                        .optimizationLevel = settings.optimizationLevel},
                       ort::WorkGraph::StaleSizes::Believed);
  // An If with no condition is the importer's split on ranks, which the runtime never sees.
  const auto isSplit = [](const Node& node) { return node.op == "If" && node.inputs.empty(); };
  if (llvm::none_of(model.main.nodes, isSplit)) ort::optimize(graph);
  std::vector<std::vector<int64_t>> outputs;
  for (const TensorId id : graph.outputs()) {
    const ort::WorkValue& output = graph[id];
    std::vector<int64_t>& dims = outputs.emplace_back(output.rank(), -1);
    for (size_t axis = 0; ort::hasRank(output.weak, dims.size()) && axis < dims.size(); ++axis)
      if ((*output.weak)[axis].isNumber()) dims[axis] = (*output.weak)[axis].code();
  }
  return outputs;
}

}  // namespace

std::vector<std::vector<int64_t>> reportedOutputDims(const Deployment& deployment) {
  const Graph& model = deployment.sized.model.graph;
  if (deployment.options.kind != RuntimeKind::TensorRt) return dimsInOnnxRuntime(model, deployment.options);
  std::vector<std::vector<int64_t>> outputs;
  for (const TensorId id : model.main.outputs) {
    std::vector<int64_t>& dims = outputs.emplace_back();
    for (const Expr size : model.tensors[id].shape) dims.push_back(size.constant().value_or(-1));
  }
  return outputs;
}

}  // namespace memplan
