#pragma once

#include <string>
#include <string_view>

/// Short texts in one piece, as TextReader decodes them.
namespace memplan {

std::string decodeText(std::string_view bytes);
/// Throws BadInput, which names the file, where it is not text or has more than `mostBytes`.
std::string readSmallText(const std::string& path, size_t mostBytes);

}  // namespace memplan
