#pragma once

#include <string>
#include <vector>

namespace memplan {

enum class Tone : uint8_t { Good, Bad, Doubtful, Strong };

std::string styled(std::string_view text, Tone tone, bool colour);

/// Rows in aligned columns. `alignment` has an 'l' or an 'r' for each column.
std::string formatTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                        std::string_view indent = "  ");

/// "Label     first line", with the further lines under the first. Long lines wrap at spaces. Empty for no lines.
std::string labelled(std::string_view label, const std::vector<std::string>& lines);

/// A name from a model, made printable, with its middle cut out if it is longer than `width`.
std::string shortName(std::string_view name, size_t width);

/// "1 order", "3 orders".
std::string counted(int64_t count, std::string_view noun);

}  // namespace memplan
