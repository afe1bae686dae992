#include "triton/ort_backend.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan::triton {
namespace {

constexpr const char* kResetSettings[] = {"gpu_mem_limit", "arena_extend_strategy", "cudnn_conv_algo_search"};
constexpr const char* kWeightsOutsideArena = "session.use_device_allocator_for_initializers";

[[noreturn]] void refuseParameter(const std::string& key, const std::string& value, std::string_view remedy) {
  throw BadInput(fmt::format("Triton does not take {} for the parameter {}; give {}", quote(value), key, remedy));
}

void addProviderSetting(const std::string& key, const std::string& value, Settings& settings) {
  if (key == "gpu_mem_limit") {
    if (value.empty() || !llvm::all_of(value, llvm::isDigit)) refuseParameter(key, value, "a number of bytes");
    settings.emplace_back(key, value);
  } else if (key == "arena_extend_strategy") {
    if (value != "0" && value != "1") refuseParameter(key, value, "0 or 1");
    settings.emplace_back(key, value);
  } else if (key == "cudnn_conv_algo_search") {
    if (value == "2") throw Undecided("memplan does not model cuDNN's workspace under cudnn_conv_algo_search 2");
    if (value != "0" && value != "1") refuseParameter(key, value, "0, 1 or 2");
    settings.emplace_back(key, value == "1" ? "HEURISTIC" : "EXHAUSTIVE");
  }
}

void addAcceleratorSettings(const ModelConfig& config, Settings& settings) {
  for (const auto& [name, parameters] : config.gpuAccelerators) {
    if (name != "cuda") throw Undecided(fmt::format("memplan does not model the accelerator {}", quote(name)));
    for (const auto& [key, value] : parameters)
      if (!value.empty() && !llvm::is_contained(kResetSettings, key)) settings.emplace_back(key, value);
  }
}

}  // namespace

Settings sessionSettings(const ModelConfig& config, bool onGpu) {
  if (config.hasCpuAccelerator) throw Undecided("memplan does not model a cpu_execution_accelerator");
  Settings settings;
  if (config.graphLevel == -1) settings.emplace_back("graph_optimization_level", "ORT_ENABLE_BASIC");
  if (config.graphLevel == 1) settings.emplace_back("graph_optimization_level", "ORT_ENABLE_EXTENDED");
  if (config.graphLevel == 2) settings.emplace_back("graph_optimization_level", "ORT_DISABLE_ALL");
  for (const auto& [key, value] : config.parameters) {
    if (key == "execution_mode" && value != "0") throw Undecided("memplan does not model a parallel execution_mode");
    if (key == "enable_mem_pattern" || key == "memory.enable_memory_arena_shrinkage") settings.emplace_back(key, value);
    // The text goes to ONNX Runtime as it is, which takes only "1" for yes.
    if (key == kWeightsOutsideArena && value == "1") settings.emplace_back(key, value);
    if (key == "enable_mem_arena" && !onGpu) settings.emplace_back("enable_cpu_mem_arena", value);
    if (onGpu) addProviderSetting(key, value, settings);
  }
  if (onGpu) addAcceleratorSettings(config, settings);
  return settings;
}

std::vector<std::string> ignoredSettings(const ModelConfig& config) {
  std::vector<std::string> keys;
  if (const auto cuda = config.gpuAccelerators.find("cuda"); cuda != config.gpuAccelerators.end())
    llvm::copy_if(kResetSettings, std::back_inserter(keys),
                  [&](const char* key) { return cuda->second.contains(key); });
  return keys;
}

int64_t gatheredInputBytes(const Graph& graph, const Domain& shapes) {
  std::vector<Expr> sizes;
  sizes.reserve(graph.main.inputs.size());
  for (const TensorId input : graph.main.inputs) sizes.push_back(graph.tensors[input].bytes());
  int64_t sum = 0;
  for (const Interval bytes : Evaluator(sizes).over(shapes.box())) sum = saturatingAdd(sum, bytes.hi);
  return sum;
}

}  // namespace memplan::triton
