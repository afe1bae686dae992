#include "cost_models/runtime.h"

#include "cost_models/ideal/ideal_runtime.h"
#include "cost_models/ort/ort_runtime.h"
#include "cost_models/precision.h"
#include "cost_models/tensorrt/tensorrt_runtime.h"
#include "cost_models/torch/torch_runtime.h"

namespace memplan {
namespace {

std::unique_ptr<Runtime> loadConverted(const Graph& graph, const RuntimeOptions& options, int capability) {
  if (options.isOrt()) return std::make_unique<OrtRuntime>(graph, options, capability);
  if (options.kind == RuntimeKind::Torch) return loadTorchRuntime(graph, options, capability);
  return options.kind == RuntimeKind::TensorRt ? loadTensorRtRuntime(graph, options) : loadIdealRuntime(graph, options);
}

}  // namespace

std::unique_ptr<Runtime> loadRuntime(const Graph& graph, const RuntimeOptions& options, int capability) {
  if (graph.traced) return loadTorchRuntime(graph, options, capability);
  if (!options.precision || *options.precision == DataType::Float32) return loadConverted(graph, options, capability);
  return loadConverted(convertPrecision(graph, *options.precision), options, capability);
}

std::vector<Alternative> otherRuntimesFor(const RuntimeOptions& options) {
  if (options.kind == RuntimeKind::Torch || options.runsOnHost()) return {};
  RuntimeOptions other{
      .kind = RuntimeKind::TensorRt, .precision = options.precision, .concurrency = options.concurrency};
  std::vector<Alternative> others;
  if (options.kind != other.kind) others.push_back({"under TensorRT (an estimate)", other});
  other.kind = RuntimeKind::OrtCpu;
  if (options.isOrt()) other.version = options.version;
  other.scratch = options.scratch;
  other.allowsUnknownScratch = true;
  others.push_back({"on the CPU", other});
  return others;
}

RunOrder replayOrder(const Runtime& runtime, const ProcessSetup& setup, std::vector<Point> shapes) {
  RunOrder order{std::move(shapes), setup.variant};
  const auto process = runtime.start(setup);
  for (size_t i = 0; i < order.shapes.size() && !order.fails(); ++i)
    order.outcomes.push_back(process->run(runtime.sizer().at(order.shapes[i])));
  order.shapes.resize(order.outcomes.size());
  return order;
}

}  // namespace memplan
