#include "cli/emit/image_processors.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {

std::optional<std::string> processorFamilyBeside(const std::string& modelPath) {
  constexpr size_t kLargestConfig = size_t{1} << 24;
  const std::string path = std::filesystem::path(modelPath).replace_filename("preprocessor_config.json");
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return std::nullopt;
  const auto config = nlohmann::json::parse(readSmallText(path, kLargestConfig), nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) throw BadInput(fmt::format("{} is no JSON object; save the processor again", quote(path)));
  for (const auto& [key, suffix] :
       {std::pair("image_processor_type", "ImageProcessor"), {"feature_extractor_type", "FeatureExtractor"}}) {
    if (!config.contains(key) || !config[key].is_string()) continue;
    const std::string name = config[key];
    return name.substr(0, name.find(suffix));
  }
  return std::nullopt;
}

bool padsToSize(std::string_view family) {
  // Of Transformers 5.17; the tests hold this list against the installed processors.
  constexpr std::string_view kFamilies =
      "Bit Blip CLIP Chameleon ChineseCLIP ConditionalDetr DeformableDetr DeiT Detr GroundingDino Levit Mask2Former "
      "MaskFormer MobileNetV1 OwlViT PPChart2Table PoolFormer Pvt RTDetr Sam Siglip ViT Yolos";
  return llvm::is_contained(split(kFamilies, ' '), family);
}

}  // namespace memplan
