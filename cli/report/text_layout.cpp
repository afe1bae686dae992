#include "cli/report/text_layout.h"

#include <fmt/core.h>

#include "core/text.h"

namespace memplan {

std::string styled(std::string_view text, Tone tone, bool colour) {
  constexpr std::string_view kCodes[] = {"1;32", "1;31", "1;33", "1"};
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(tone)], text) : std::string(text);
}

std::string formatTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                        std::string_view indent) {
  // One very long cell should not push every other row's columns off the screen.
  constexpr size_t kWidestColumn = 72;
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], std::min(row[i].size(), kWidestColumn));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], row[i].size()), ' ');
      line += (alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string labelled(std::string_view label, const std::vector<std::string>& lines) {
  constexpr size_t kLabelWidth = 10;
  constexpr size_t kTextWidth = 108;
  std::string text;
  for (std::string_view line : lines) {
    for (bool continues = false; !line.empty(); continues = true) {
      const size_t space = line.size() > kTextWidth ? line.rfind(' ', kTextWidth) : std::string_view::npos;
      text += fmt::format("{:<{}}{}{}\n", text.empty() ? label : "", kLabelWidth, continues ? "  " : "",
                          line.substr(0, space));
      line = space == std::string_view::npos ? "" : line.substr(space + 1);
    }
  }
  return text;
}

std::string shortName(std::string_view name, size_t width) {
  if (name.size() <= width) return printable(name);
  const auto characterStart = [&](size_t at) {
    while (at > 0 && (name[at] & 0xC0) == 0x80) --at;
    return at;
  };
  const size_t head = width / 4;
  return printable(name.substr(0, characterStart(head))) + "..." +
         printable(name.substr(characterStart(name.size() - (width - head - 3))));
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", withCommas(count), noun, count == 1 ? "" : "s");
}

}  // namespace memplan
