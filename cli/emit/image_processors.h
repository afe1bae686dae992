#pragma once

#include <optional>
#include <string>

/// The image processors of Transformers. Most take `pad_size` without a word, and only some act on it.
namespace memplan {

/// Such as "Detr", from the preprocessor_config.json beside a model; empty where there is none, or it names no class.
std::optional<std::string> processorFamilyBeside(const std::string& modelPath);

bool padsToSize(std::string_view family);

}  // namespace memplan
