#include "cost_models/ort/provider_options.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// What an option does to memory.
enum class Effect : uint8_t { None, Workspace, NotModelled };

struct ProviderOption {
  std::string_view name;
  Effect effect = Effect::None;
  bool byDefault = false;  ///< Of one that is not modelled: the only value that is taken.
};

constexpr ProviderOption kProviderOptions[] = {
    {"cudnn_conv_algo_search", Effect::Workspace},
    {"use_tf32", Effect::Workspace},
    {"prefer_nhwc", Effect::Workspace},
    {"fuse_conv_bias", Effect::NotModelled},
    {"cudnn_conv1d_pad_to_nc1d", Effect::NotModelled},
    {"enable_cudnn", Effect::NotModelled, true},
    {"sdpa_kernel", Effect::NotModelled},
    {"enable_cuda_graph", Effect::NotModelled},
    {"gpu_external_alloc", Effect::NotModelled},
    {"gpu_external_free", Effect::NotModelled},
    {"gpu_external_empty_cache", Effect::NotModelled},
    {"tunable_op_enable", Effect::NotModelled},
    {"tunable_op_tuning_enable", Effect::NotModelled},
    {"device_id"},
    {"cudnn_conv_use_max_workspace"},
    {"do_copy_in_default_stream"},
    {"user_compute_stream"},
    {"has_user_compute_stream"},
    {"use_ep_level_unified_stream"},
    {"min_num_runs_before_cuda_graph_capture"},
    {"tunable_op_max_tuning_duration_ms"},
    {"enable_skip_layer_norm_strict_mode"},
    {"external_data_loader_chunk_bytes"},
    {"external_data_loader_pinned_memory_bytes"},
    {"external_data_loader_reading_threads"},
};

}  // namespace

std::vector<std::string> providerOptionNames() {
  std::vector<std::string> names;
  for (const ProviderOption& option : kProviderOptions) names.emplace_back(option.name);
  return names;
}

bool isProviderOption(std::string_view name) {
  return std::ranges::count(kProviderOptions, name, &ProviderOption::name) > 0;
}

void setProviderOption(OrtSettings& settings, const std::string& name, std::string value) {
  const ProviderOption& option = *std::ranges::find(kProviderOptions, name, &ProviderOption::name);
  if (name == "use_tf32") {
    settings.cudnn.tf32 = parseOrtFlag(name, value);
    value = settings.cudnn.tf32 ? "1" : "0";
  } else if (name == "prefer_nhwc") {
    settings.prefersChannelsLast = parseOrtFlag(name, value);
    value = settings.prefersChannelsLast ? "1" : "0";
  } else if (option.effect == Effect::Workspace) {
    if (value != "EXHAUSTIVE" && value != "HEURISTIC") {
      throw BadInput(fmt::format("--set {}: use EXHAUSTIVE or HEURISTIC; the workspace under {} is not modelled", name,
                                 quote(value)));
    }
    settings.cudnn.heuristic = value == "HEURISTIC" ? CudnnHeuristic::A : CudnnHeuristic::B;
  } else if (option.effect == Effect::NotModelled && value != (option.byDefault ? "1" : "0") &&
             lowercase(value) != (option.byDefault ? "true" : "false")) {
    throw Undecided(
        fmt::format("--set {}: memplan does not model what {} does to memory; leave it out", name, quote(value)));
  }
  std::erase_if(settings.providerOptions, [&](const auto& earlier) { return earlier.first == name; });
  settings.providerOptions.emplace_back(name, std::move(value));
}

}  // namespace memplan
