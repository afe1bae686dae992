#include "triton/model_config.h"

#include <config_schema.pb.h>
#include <fmt/core.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan::triton {
namespace {

constexpr int kDeepestNesting = 16;

struct FirstError final : google::protobuf::io::ErrorCollector {
  void AddError(int errorLine, int /*column*/, const std::string& text) override {
    if (message.empty()) line = std::max(errorLine, 0) + 1, message = text;
  }

  int line = 1;
  std::string message;
};

pbtxt::Config parseTextFormat(const std::string& text, const std::string& path) {
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kDeepestNesting);
  pbtxt::Config config;
  if (parser.ParseFromString(text, &config)) return config;
  throw BadInput(fmt::format("{}:{}: this is not a valid Triton config: {}", printable(path), error.line,
                             printable(error.message)));
}

Input inputOf(const pbtxt::Tensor& tensor) {
  const std::string& name = tensor.name();
  const auto& dims = tensor.has_reshape() ? tensor.reshape().shape() : tensor.dims();
  for (const int64_t size : dims) {
    if (size != kOpenDim && (size < 1 || size > limits::kDimension))
      throw BadInput(fmt::format("input {} has a size of {}; give -1, or 1 or more", quote(name), size));
  }
  return {name, {dims.begin(), dims.end()}, tensor.allow_ragged_batch()};
}

InstanceGroup groupOf(const pbtxt::InstanceGroup& group) {
  using Kind = InstanceGroup::Kind;
  // KIND_AUTO means the GPU, on a machine that has one.
  const Kind kind = group.kind() == pbtxt::InstanceGroup::KIND_CPU     ? Kind::Cpu
                    : group.kind() == pbtxt::InstanceGroup::KIND_MODEL ? Kind::ChosenByModel
                                                                       : Kind::Gpu;
  return {
      kind, std::max(group.count(), 0), {group.gpus().begin(), group.gpus().end()}, std::max(group.profile_size(), 1)};
}

VersionPolicy policyOf(const pbtxt::VersionPolicy& policy) {
  if (policy.has_latest()) return {.latest = policy.latest().num_versions()};
  if (!policy.has_specific()) return {.latest = INT64_MAX};
  const auto& versions = policy.specific().versions();
  return {.specific = std::vector<int64_t>(versions.begin(), versions.end())};
}

void takeTensors(const pbtxt::Config& given, ModelConfig& config) {
  config.maxBatch = given.max_batch_size();
  if (config.maxBatch < 0) throw BadInput("max_batch_size is negative; give 0 or more");
  // An input with no dims is left for the backend to complete.
  for (const pbtxt::Tensor& input : given.input())
    if (!input.dims().empty()) config.inputs.push_back(inputOf(input));
  for (const pbtxt::Warmup& warmup : given.model_warmup())
    for (const auto& [name, input] : std::map(warmup.inputs().begin(), warmup.inputs().end()))
      config.warmupInputs.push_back({name, {input.dims().begin(), input.dims().end()}});
  config.listsInputsAndOutputs = given.input_size() + given.batch_input_size() > 0 && given.output_size() > 0;
}

void takeOptimization(const pbtxt::Optimization& given, ModelConfig& config) {
  config.graphLevel = given.graph().level();
  for (const auto& accelerator : given.execution_accelerators().gpu_execution_accelerator()) {
    Parameters& parameters = config.gpuAccelerators[accelerator.name()];
    for (const auto& [key, value] : accelerator.parameters()) parameters[key] = value;
  }
  config.hasCpuAccelerator = given.execution_accelerators().cpu_execution_accelerator_size() > 0;
  config.capturesCudaGraphs = given.cuda().graphs();
  config.doublesBuffers = given.cuda().output_copy_stream();
}

}  // namespace

ModelConfig parseModelConfig(const std::string& text, const std::string& path) {
  const pbtxt::Config given = parseTextFormat(text, path);
  ModelConfig config{.backend = given.backend().empty() ? given.platform() : given.backend(),
                     .runtime = given.runtime(),
                     .fileName = given.default_model_filename(),
                     .fileNameByCapability = {given.cc_model_filenames().begin(), given.cc_model_filenames().end()},
                     .keepsSequenceState = given.sequence_batching().state_size() > 0};
  if (given.has_version_policy()) config.versions = policyOf(given.version_policy());
  if (given.instance_group_size() > 0) config.groups.clear();
  for (const pbtxt::InstanceGroup& group : given.instance_group()) config.groups.push_back(groupOf(group));
  for (const auto& [key, parameter] : given.parameters()) config.parameters[key] = parameter.string_value();
  takeOptimization(given.optimization(), config);
  if (given.has_ensemble_scheduling()) config.ensembleSteps.emplace();
  for (const auto& step : given.ensemble_scheduling().step()) config.ensembleSteps->push_back(step.model_name());
  try {
    takeTensors(given, config);
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{}: {}", printable(path), error.what()));
  }
  return config;
}

}  // namespace memplan::triton
