// config.pbtxt for Triton. Its -1 has no upper end, so inputs get the largest planned shape and clients pad to it.
#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/emit/formats.h"
#include "cli/emit/reported_dims.h"
#include "cli/emit/triton_batch.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/ort_settings.h"
#include "triton/server.h"

namespace memplan {
namespace {

constexpr std::pair<DataType, std::string_view> kTritonTypes[] = {
    {DataType::Float32, "FP32"},  {DataType::Float16, "FP16"},  {DataType::Float64, "FP64"},
    {DataType::BFloat16, "BF16"}, {DataType::Bool, "BOOL"},     {DataType::String, "STRING"},
    {DataType::Int8, "INT8"},     {DataType::Int16, "INT16"},   {DataType::Int32, "INT32"},
    {DataType::Int64, "INT64"},   {DataType::UInt8, "UINT8"},   {DataType::UInt16, "UINT16"},
    {DataType::UInt32, "UINT32"}, {DataType::UInt64, "UINT64"},
};

constexpr std::pair<std::string_view, std::string_view> kTritonParameters[] = {
    {"gpu_mem_limit", "gpu_mem_limit"},
    {"arena_extend_strategy", "arena_extend_strategy"},
    {"cudnn_conv_algo_search", "cudnn_conv_algo_search"},
    {"enable_mem_pattern", "enable_mem_pattern"},
    {"enable_cpu_mem_arena", "enable_mem_arena"},
    {"memory.enable_memory_arena_shrinkage", "memory.enable_memory_arena_shrinkage"},
    {"session.use_device_allocator_for_initializers", "session.use_device_allocator_for_initializers"},
};

class TritonTensors {
 public:
  TritonTensors(const Deployment& deployment, const Profile& profile)
      : precision_(deployment.options.precision),
        point_(profile.largest()),
        outputDims_(reportedOutputDims(deployment)) {
    const auto batch = profile.shapes.find(AxisRole::Batch);
    if (!batch || profile.shapes.dimensions[*batch].symbol.isConstant()) return;
    const IntSet& values = profile.shapes.dimensions[*batch].values;
    if (values == IntSet({1, profile.batch})) batch_ = profile.shapes.dimensions[*batch].symbol;
    const Graph& graph = deployment.sized.model.graph;
    for (const TensorId id : llvm::concat<const TensorId>(graph.main.inputs, graph.main.outputs)) {
      const Dims& shape = graph.tensors[id].shape;
      if (batch_ && (shape.empty() || shape.front() != *batch_)) batch_.reset();
    }
    if (llvm::any_of(outputDims_, [](const auto& dims) { return !dims.empty() && dims.front() != -1; })) batch_.reset();
  }

  /// Triton forms batches only along the first axis of every input and output, and at every size up to the largest.
  bool batches() const { return batch_.has_value(); }

  static std::string name(const Tensor& tensor) {
    if (printable(tensor.name) != tensor.name)
      throw BadInput(
          fmt::format("the name {} cannot be written in this format; rename the tensor", quote(tensor.name)));
    std::string text;
    for (const char c : tensor.name) text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    return '"' + text + '"';
  }

  /// `output` is the tensor's place among the outputs, and empty for an input.
  std::string typeAndDims(const Tensor& tensor, std::optional<size_t> output = std::nullopt) const {
    const DataType type = tensor.type == DataType::Float32 ? precision_.value_or(tensor.type) : tensor.type;
    const auto* known = llvm::find_if(kTritonTypes, [&](const auto& entry) { return entry.first == type; });
    if (known == std::end(kTritonTypes) || tensor.form != Value::Form::Tensor)
      throw BadInput(fmt::format("Triton has no type for {}; export it as a plain tensor", quote(tensor.name)));
    std::vector<int64_t> dims;
    for (size_t axis = batches() ? 1 : 0; axis < tensor.rank(); ++axis)
      dims.push_back(output ? outputDims_[*output][axis] : evaluate(tensor.boundedShape()[axis], point_));
    if (llvm::is_contained(dims, 0))
      throw BadInput(fmt::format("{} has a dimension of 0, which Triton cannot declare; plan it with 1 or more",
                                 quote(tensor.name)));
    if (dims.empty()) dims = {1};
    return fmt::format("data_type: TYPE_{} dims: [ {} ]", known->second, fmt::join(dims, ", "));
  }

  std::string declare(const Tensor& tensor, std::optional<size_t> output = std::nullopt) const {
    const bool isScalar = tensor.rank() == (batches() ? 1 : 0);
    return fmt::format("{} [ {{ name: {} {}{} }} ]\n", output ? "output" : "input", name(tensor),
                       typeAndDims(tensor, output), isScalar ? " reshape { shape: [ ] }" : "");
  }

 private:
  std::optional<DataType> precision_;
  Point point_;
  std::vector<std::vector<int64_t>> outputDims_;
  std::optional<Expr> batch_;
};

std::string_view tritonGraphLevel(std::string_view level) {
  if (level == "ORT_ENABLE_BASIC") return "-1";
  if (level == "ORT_ENABLE_EXTENDED") return "1";
  if (level == "ORT_DISABLE_ALL") return "2";
  throw BadInput(fmt::format("Triton has no optimisation level for {}; plan with another", level));
}

/// Parameters stay at the top level: the backend resets three of them where they are given only to the accelerator.
std::string tritonSettings(const Deployment& deployment) {
  std::string text;
  std::string optimization;
  std::string accelerator;
  for (auto [key, value] : deployment.runtime->facts().settings) {
    if (key == "graph_optimization_level") {
      optimization = fmt::format("  graph {{ level: {} }}\n", tritonGraphLevel(value));
      continue;
    }
    if (key == "use_tf32" || key == "cudnn_conv_use_max_workspace") {
      accelerator += fmt::format(R"( parameters {{ key: "{}" value: "{:d}" }})", key, parseOrtFlag(key, value));
      continue;
    }
    const auto* known =
        llvm::find_if(kTritonParameters, [&, &wanted = key](const auto& entry) { return entry.first == wanted; });
    // On the CPU, the backend does not read the CUDA provider's parameters.
    if (known == std::end(kTritonParameters) || (key == "arena_extend_strategy" && deployment.options.runsOnHost()))
      throw BadInput(fmt::format("Triton has no parameter for {}; plan without that setting", key));
    if (key == "arena_extend_strategy") value = value == "kSameAsRequested" ? "1" : "0";
    if (key == "cudnn_conv_algo_search") value = value == "HEURISTIC" ? "1" : "0";
    text += fmt::format("parameters {{ key: \"{}\" value {{ string_value: \"{}\" }} }}\n", known->second, value);
  }
  if (!accelerator.empty())
    optimization += fmt::format("  execution_accelerators {{ gpu_execution_accelerator [ {{ name: \"cuda\"{} }} ] }}\n",
                                accelerator);
  return optimization.empty() ? text : fmt::format("{}optimization {{\n{}}}\n", text, optimization);
}

/// Triton uses an engine's first profile unless it is told another.
std::string tritonInstance(const Deployment& deployment, const Profile& profile, ConfigNotes& notes) {
  const RuntimeOptions& options = deployment.options;
  const bool isEngine = options.kind == RuntimeKind::TensorRt;
  if (!options.runsOnHost())
    notes.push_back(fmt::format("The plan leaves {} for Triton's CUDA pool; add a larger one to --reserve.",
                                formatBytes(triton::kCudaPoolBytes)));
  if (isEngine)
    notes.push_back(
        fmt::format("Build the engine by --emit trtexec with these flags, and {}M more in --reserve. To check it, give "
                    "memplan.toml the path of its ONNX file.",
                    triton::poolBytes(deployment.budget) / kMiB));
  return fmt::format("instance_group [ {{ count: 1 kind: {}{} }} ]\n", options.runsOnHost() ? "KIND_CPU" : "KIND_GPU",
                     isEngine ? fmt::format(R"( profile: [ "{}" ])", &profile - deployment.profiles.data()) : "");
}

}  // namespace

std::string writeTritonConfig(const Deployment& deployment, ConfigNotes& notes) {
  const RuntimeOptions& options = deployment.options;
  if (deployment.regionBytes > 0)
    throw BadInput("Triton cannot pre-size the arena, which --tuned needs; plan without it");
  if (options.concurrency > 1)
    throw BadInput("each Triton instance loads the model again, which --concurrency does not count; plan without it");
  const Profile& planned = deployment.enclosing(notes);
  const Profile profile = servedProfile(deployment, planned, TritonTensors(deployment, planned).batches());
  const TritonTensors tensors(deployment, profile);
  if (options.isOrt())
    notes.push_back(fmt::format("Planned for {}; if your server has another, give --runtime-version.",
                                deployment.runtime->facts().name));
  notes.emplace_back("Triton cannot limit a variable dimension, so clients pad to these dims.");
  if (!tensors.batches())
    notes.emplace_back(
        "Triton cannot batch this model; start it with --disable-auto-complete-config so that it does not try.");

  std::string text = fmt::format("backend: \"{}\"\nmax_batch_size: {}\n",
                                 options.kind == RuntimeKind::TensorRt ? "tensorrt" : "onnxruntime",
                                 tensors.batches() ? profile.batch : 0);
  const Graph& graph = deployment.sized.model.graph;
  for (const TensorId input : graph.main.inputs) text += tensors.declare(graph.tensors[input]);
  for (size_t i = 0; i < graph.main.outputs.size(); ++i)
    text += tensors.declare(graph.tensors[graph.main.outputs[i]], i);
  if (tensors.batches()) text += "dynamic_batching { }\n";
  text += tritonInstance(deployment, planned, notes) + tritonSettings(deployment);

  // Warming up the worst case moves a failure to load time. Zeros are wrong for an input that --value steers.
  if (llvm::any_of(graph.main.inputs, [&](TensorId input) { return graph.tensors[input].elements.has_value(); }))
    return text;
  text += fmt::format("model_warmup [ {{\n  name: \"largest\" batch_size: {}\n", tensors.batches() ? profile.batch : 1);
  for (const TensorId input : graph.main.inputs) {
    text += fmt::format("  inputs {{ key: {} value {{ {} zero_data: true }} }}\n",
                        TritonTensors::name(graph.tensors[input]), tensors.typeAndDims(graph.tensors[input]));
  }
  return text + "} ]\n";
}

}  // namespace memplan
