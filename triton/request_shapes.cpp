#include "triton/request_shapes.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan::triton {
namespace {

bool canBatch(const SourceGraph& graph) {
  return llvm::all_of(llvm::concat<const SourceValueInfo>(graph.inputs, graph.outputs),
                      [](const SourceValueInfo& value) {
                        return !value.shape || (!value.shape->empty() && !value.shape->front().size);
                      });
}

[[noreturn]] void refuseDims(const SourceValueInfo& input, const std::vector<int64_t>& dims, int64_t maxBatch) {
  std::vector<int64_t> declared;
  for (const DeclaredDim& dim : *input.shape) declared.push_back(dim.size.value_or(kOpenDim));
  throw BadInput(fmt::format("input {} is [{}] in the model, and [{}] in the config{}; Triton will not load that",
                             quote(input.name), fmt::join(declared, ", "), fmt::join(dims, ", "),
                             maxBatch > 0 ? ", with the batch in front" : ""));
}

void addAxes(const SourceValueInfo& input, const Input* configured, int64_t maxBatch, RequestShapes& shapes) {
  const DeclaredShape& declared = *input.shape;
  const bool isBatched = maxBatch > 0 && (configured == nullptr || !configured->isRagged);
  std::vector<int64_t> dims(declared.size(), kOpenDim);
  if (configured != nullptr && !configured->isRagged) {
    dims = configured->dims;
    if (isBatched) dims.insert(dims.begin(), kOpenDim);
    // The backend passes a scalar where a config without batches has dims of 1.
    if (declared.empty() && llvm::all_of(dims, [](int64_t size) { return size == 1; })) return;
    if (dims.size() != declared.size() || (isBatched && declared.front().size)) refuseDims(input, dims, maxBatch);
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const std::string name = fmt::format("{}[{}]", input.name, axis);
    if (const std::optional<int64_t>& fixed = declared[axis].size) {
      if (dims[axis] != kOpenDim && dims[axis] != *fixed) refuseDims(input, dims, maxBatch);
    } else if (axis == 0 && isBatched) {
      shapes.dims.emplace_back(name, AxisSize{IntSet({1, maxBatch})});
    } else if (dims[axis] != kOpenDim) {
      shapes.dims.emplace_back(name, AxisSize{IntSet(Interval::of(dims[axis]))});
    } else {
      shapes.openAxes.push_back(name);
    }
  }
}

}  // namespace

RequestShapes requestShapes(const ModelConfig& config, const SourceGraph& graph, int64_t defaultMaxBatch) {
  RequestShapes shapes;
  const bool isCompleted = config.maxBatch == 0 && !config.listsInputsAndOutputs && canBatch(graph);
  const int64_t maxBatch = isCompleted ? defaultMaxBatch : config.maxBatch;
  std::vector<std::string> names;
  for (const SourceValueInfo& input : graph.inputs) {
    names.push_back(input.name);
    const auto configured = std::ranges::find(config.inputs, input.name, &Input::name);
    if (input.shape) {
      addAxes(input, configured != config.inputs.end() ? &*configured : nullptr, maxBatch, shapes);
    } else {
      shapes.openAxes.push_back(input.name);
    }
  }
  for (const Input& input : config.inputs) {
    // A request may replace a weight that the model also lists as an input.
    if (llvm::is_contained(names, input.name) || std::ranges::count(graph.weights, input.name, &SourceWeight::name) > 0)
      continue;
    throw BadInput(fmt::format("the model has no input {}, but {}; Triton will not load that", quote(input.name),
                               printable(join(names, ", "))));
  }
  return shapes;
}

void requireWarmupWithin(const ModelConfig& config, const Model& model) {
  for (const Input& warmup : config.warmupInputs) {
    for (const TensorId id : model.graph.main.inputs) {
      const Tensor& input = model.graph.tensors[id];
      if (input.name != warmup.name) continue;
      // From the last axis, since a warm-up's dims leave out the batch.
      const std::vector<Interval> planned = Evaluator(input.boundedShape()).over(model.domain.box());
      const auto configured = std::ranges::find(config.inputs, input.name, &Input::name);
      const bool isFixed = configured != config.inputs.end() && !llvm::is_contained(configured->dims, kOpenDim);
      for (const auto& [size, range] : llvm::zip(llvm::reverse(warmup.dims), llvm::reverse(planned))) {
        if (size > range.hi && !isFixed)
          throw BadInput(fmt::format("model_warmup gives {} a size of {}, and its range ends at {}; widen the range",
                                     quote(input.name), size, range.hi));
      }
    }
  }
}

}  // namespace memplan::triton
