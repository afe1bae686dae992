#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memplan {

/// Text from a file, safe for one line of a terminal: control characters and broken UTF-8 are escaped.
std::string printable(std::string_view text);
/// `printable`, in single quotes, and cut short if it is very long.
std::string quote(std::string_view text);
/// One word of a shell command, quoted only if it needs to be.
std::string shellWord(std::string_view text);

std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
/// Keeps empty pieces, and trims each.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
/// "15,146".
std::string withCommas(int64_t number);
/// "; did you mean 'x'?" for a candidate that is a likely misspelling, else "".
std::string suggestion(std::string_view given, const std::vector<std::string>& candidates);
/// A whole decimal number. Throws BadInput, which names `flag`.
int64_t parseInteger(std::string_view text, std::string_view flag);

}  // namespace memplan
