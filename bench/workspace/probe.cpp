// The engine's side of the scripts in this folder. It prints one JSON object a line.
//   workspace_probe MODEL [DIM=SIZE...]   the model's convolutions at that shape
//   workspace_probe < LAYERS              for each layer, its envelope, and a convolution's traits and terms
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "cost_models/kernels/convolution_call.h"
#include "cost_models/kernels/cudnn_nodes.h"
#include "job/input_syntax.h"
#include "onnx_import/import.h"

namespace memplan {
namespace {

using nlohmann::json;

std::vector<int64_t> numbersOf(const Dims& sizes) {
  std::vector<int64_t> numbers;
  for (const Expr size : sizes) numbers.push_back(size.bounds().hi);
  return numbers;
}

void printConvolutions(const std::string& path, std::vector<std::string> dims) {
  const Model model = importModel(readModel(path), InputTexts{.dims = std::move(dims)}.parse());
  if (model.graph.rejectsEverything()) throw BadInput(path + " rejects this shape");
  const std::vector<Tensor>& tensors = model.graph.tensors;
  forEachBlock(model.graph.main, [&](const Block& block) {
    for (const Node& node : block.nodes) {
      const auto layer = cudnnLayerOf(node, DataType::Float32, [&](TensorId id) { return tensors[id].boundedShape(); });
      const Convolution* found = layer ? std::get_if<Convolution>(&*layer) : nullptr;
      if (found == nullptr) continue;
      const auto perAxis = [&](std::string_view name) {
        const Attribute* list = node.attribute(name);
        return list != nullptr ? list->integers : std::vector<int64_t>(found->input.size() - 2, 1);
      };
      std::cout << json{{"input", numbersOf(found->input)},   {"filter", numbersOf(found->filter)},
                        {"output", numbersOf(found->output)}, {"strides", perAxis("strides")},
                        {"dilations", perAxis("dilations")},  {"transposed", found->transposed},
                        {"uneven", found->mayPadUnevenly}}
                << '\n';
    }
  });
}

json describe(const json& row) {
  const DataType type = dataTypeFromName(row.at("dtype").get<std::string>()).value();
  const auto number = [&](const char* key) { return row.at(key).get<int64_t>(); };
  if (row.contains("gates")) {
    const Recurrence layer{type,
                           number("gates"),
                           number("steps"),
                           number("batch"),
                           number("inputs"),
                           number("hidden"),
                           number("directions"),
                           number("layers"),
                           row.at("trains")};
    return {{"envelope", mostWorkspaceBytes(layer, CudnnPass::Forward, {}).value()}};
  }
  const auto shape = [&](const char* key) {
    const auto sizes = row.at(key).get<std::vector<int64_t>>();
    return Dims(sizes.begin(), sizes.end());
  };
  const Convolution layer{.type = type,
                          .input = shape("input"),
                          .filter = shape("filter"),
                          .output = shape("output"),
                          .groups = number("groups"),
                          .stride = number("stride"),
                          .dilation = number("dilation"),
                          .channelsLast = row.at("channels_last"),
                          .mayPadUnevenly = row.at("uneven")};
  const auto pass = static_cast<CudnnPass>(number("pass"));
  const WorkspaceTarget target{.capabilities = row.at("capabilities"),
                               .tf32 = row.at("tf32"),
                               .heuristic = row.at("heuristic_b").get<bool>() ? CudnnHeuristic::B : CudnnHeuristic::A};
  json answer{{"envelope", mostWorkspaceBytes(layer, pass, target).value()}};
  if (!row.value("with_terms", false)) return answer;
  const ConvolutionCall call = callOf(layer, pass, target);
  answer["terms"] = numbersOf({call.base, call.input, call.output, call.filter, call.partialSums});
  for (size_t i = 0; i < kConvolutionTraits.size(); ++i)
    answer["traits"][std::string(kConvolutionTraits[i])] = call.traits[i].hi;
  return answer;
}

}  // namespace
}  // namespace memplan

int main(int count, char** arguments) try {
  std::ios::sync_with_stdio(false);
  if (count > 1) {
    memplan::printConvolutions(arguments[1], {arguments + 2, arguments + count});
    return 0;
  }
  for (std::string line; std::getline(std::cin, line);)
    std::cout << memplan::describe(nlohmann::json::parse(line)) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
