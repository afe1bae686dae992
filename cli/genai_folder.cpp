#include "cli/genai_folder.h"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/shared_flags.h"
#include "core/error.h"
#include "core/protected_files.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

constexpr size_t kLargestGenAiConfig = size_t{1} << 20;

std::string forLayer(std::string pattern, int64_t layer) {
  const size_t place = pattern.find("%d");
  return place == std::string::npos ? pattern : pattern.replace(place, 2, std::to_string(layer));
}

int64_t countIn(const nlohmann::json& json, const char* key) {
  return parseCount(json.at(key).dump(), key, limits::kDimension);
}

/// The file's own name for an axis; empty where it fixes the size.
std::string axisName(const SourceModel& source, const std::string& input, size_t axis) {
  const auto found = std::ranges::find(source.graph.inputs, input, &SourceValueInfo::name);
  return found != source.graph.inputs.end() && found->shape && axis < found->shape->size() ? (*found->shape)[axis].name
                                                                                           : "";
}

}  // namespace

GenAiFolder::GenAiFolder(const std::string& path, RuntimeOptions& options) {
  namespace fs = std::filesystem;
  const fs::path file = fs::is_directory(path) ? fs::path(path) / kGenAiConfigName : fs::path(path);
  protectInput(file);
  const std::string text = readSmallText(file, kLargestGenAiConfig);
  GenAiJob& job = options.genAi.emplace();
  try {
    const nlohmann::json config = nlohmann::json::parse(text);
    const nlohmann::json& model = config.at("model");
    const nlohmann::json& decoder = model.at("decoder");
    const auto search = config.value("search", nlohmann::json::object());
    const auto inputs = decoder.value("inputs", nlohmann::json::object());
    const auto outputs = decoder.value("outputs", nlohmann::json::object());
    for (const char* part : {"encoder", "embedding", "vision", "speech"})
      if (model.contains(part) || decoder.contains("pipeline"))
        throw Undecided(
            fmt::format("{} joins several models, and memplan plans a GenAI decoder alone; list their ONNX "
                        "files in memplan.toml",
                        printable(file.string())));
    if (search.value("num_beams", 1) != 1)
      throw Undecided(
          fmt::format("{} asks for a beam search, which is not planned; set num_beams to 1", printable(file.string())));
    modelPath_ = file.parent_path() / decoder.at("filename").get<std::string>();
    tokensName_ = inputs.value("input_ids", "input_ids");
    maskName_ = inputs.value("attention_mask", "attention_mask");
    firstPastName_ = forLayer(inputs.value("past_key_names", "past_key_values.%d.key"), 0);
    headSize_ = countIn(decoder, "head_size");
    maxLength_ = search.value("max_length", 0) > 0 ? countIn(search, "max_length") : countIn(model, "context_length");
    job.sharesCache = sharesCache_ = search.value("past_present_share_buffer", false);
    job.logits = outputs.value("logits", "logits");
    for (int64_t layer = 0; layer < std::min<int64_t>(countIn(decoder, "num_hidden_layers"), limits::kTabulatedRange);
         ++layer) {
      job.pasts.insert({forLayer(inputs.value("past_key_names", "past_key_values.%d.key"), layer),
                        forLayer(inputs.value("past_value_names", "past_key_values.%d.value"), layer)});
      job.presents.insert({forLayer(outputs.value("present_key_names", "present.%d.key"), layer),
                           forLayer(outputs.value("present_value_names", "present.%d.value"), layer)});
    }
  } catch (const nlohmann::json::exception& error) {
    const std::string_view why = error.what();
    throw BadInput(fmt::format("{}: this is no config of a GenAI decoder ({})", printable(file.string()),
                               printable(trim(why.substr(why.find(']') + 1)))));
  }
  for (const auto& [key, value] : options.settings)
    if (key == "max_length") maxLength_ = parseCount(value, "--set max_length", limits::kDimension);
  std::erase_if(options.settings, [](const auto& setting) { return setting.first == "max_length"; });
}

InputRequest GenAiFolder::complete(InputRequest request, const SourceModel& source, int64_t newTokens,
                                   bool hasSizeList) const {
  const std::string prompt = axisName(source, tokensName_, 1);
  if (prompt.empty())
    throw BadInput(fmt::format("the model has no input {} of any length, as its config says", quote(tokensName_)));
  const int64_t room = maxLength_ - std::max<int64_t>(newTokens, 1);
  bool isGiven = hasSizeList;
  const auto take = [&](std::string& name, int64_t longest) {
    if (name != "seq" && name != prompt) return;
    name = prompt, isGiven = true;
    if (longest > room)
      throw BadInput(
          fmt::format("a prompt of {} leaves no room for the new tokens in max_length, which is {}; "
                      "raise it with --set max_length=N",
                      withCommas(longest), withCommas(maxLength_)));
  };
  for (auto& [name, size] : request.dims) take(name, size.values.empty() ? 1 : size.values.hull().hi);
  for (Named<int64_t>& run : request.points)
    for (auto& [name, size] : run) take(name, size);
  if (room < 1)
    throw BadInput(
        fmt::format("--generate: max_length is {}; raise it with --set max_length=N", withCommas(maxLength_)));
  const auto give = [&](const std::string& name, AxisSize size) {
    if (!name.empty() && findNamed(request.dims, name) == request.dims.end())
      request.dims.emplace_back(name, std::move(size));
  };
  if (!isGiven) give(prompt, {IntSet({1, room})});
  // GroupQueryAttention takes a prompt into a past of any length. Other attention joins the two.
  const bool joins =
      !sharesCache_ && std::ranges::count(source.graph.nodes, "GroupQueryAttention", &SourceNode::op) == 0;
  const AxisSize whole{IntSet(Interval::of(maxLength_))};
  give(axisName(source, firstPastName_, 2),
       joins ? AxisSize{.formula = fmt::format("{} - {}", maxLength_, prompt)} : whole);
  give(axisName(source, firstPastName_, 3), {IntSet(Interval::of(headSize_))});
  give(axisName(source, maskName_, 1), joins ? whole : AxisSize{.formula = prompt});
  return request;
}

std::string GenAiFolder::describe() const {
  return fmt::format("each request has a cache for max_length, {} tokens (--set max_length=N)", withCommas(maxLength_));
}

}  // namespace memplan
