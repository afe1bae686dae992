#include "cost_models/runtime.h"

#include <fmt/core.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/ideal/ideal_runtime.h"
#include "cost_models/ort/ort_runtime.h"
#include "cost_models/precision.h"
#include "cost_models/tensorrt/tensorrt_runtime.h"
#include "cost_models/torch/module.h"
#include "cost_models/torch/torch_runtime.h"

namespace memplan {
namespace {

struct KnownRuntime {
  std::string_view name;
  std::unique_ptr<Runtime> (*load)(const Graph&, const RuntimeOptions&);
};

constexpr KnownRuntime kKnownRuntimes[] = {
    {"ort-cuda", loadOrtRuntime},      {"ort-cpu", loadOrtRuntime}, {"torch", loadTorchRuntime},
    {"tensorrt", loadTensorRtRuntime}, {"ideal", loadIdealRuntime},
};

}  // namespace

int64_t workspaceAllowance(const AllocationProgram& program, int64_t most) {
  // Unfolding the input of a 7 x 7 convolution takes 49 times its size.
  constexpr int64_t kTimesLargest = 49;
  int64_t largest = 0;
  for (const int64_t bytes : program.weights) largest = std::max(largest, bytes);
  for (const Buffer& buffer : program.buffers) largest = std::max(largest, buffer.bytes.bounds().hi);
  return std::clamp(saturatingMul(largest, kTimesLargest), 32 * kMiB, most);
}

std::unique_ptr<Runtime> loadRuntime(const Graph& graph, const RuntimeOptions& options) {
  if (isTrace(graph) && options.name != "torch")
    throw BadInput("this is a trace of a PyTorch module; plan it with --runtime torch, or export the module to ONNX");
  std::vector<std::string> names;
  for (const KnownRuntime& known : kKnownRuntimes) {
    names.emplace_back(known.name);
    if (known.name != options.name) continue;
    if (!options.precision || *options.precision == DataType::Float32) return known.load(graph, options);
    return known.load(convertPrecision(graph, *options.precision), options);
  }
  throw BadInput(fmt::format("--runtime: {} is unknown; use one of {}{}", quote(options.name), join(names, ", "),
                             suggestion(options.name, names)));
}

}  // namespace memplan
