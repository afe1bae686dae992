#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace memplan {

/// If a file that starts with `head` is surely no ONNX model: what it is, and what to do.
std::optional<std::string> describeForeignFile(std::string_view head);

}  // namespace memplan
