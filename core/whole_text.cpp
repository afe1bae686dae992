#include "core/whole_text.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "core/text_reader.h"

namespace memplan {

std::string decodeText(std::string_view bytes) {
  TextReader reader(bytesOfText(bytes));
  std::string text;
  while (!reader.peek().empty()) text += reader.readPiece();
  return text;
}

std::string readSmallText(const std::string& path, size_t mostBytes) try {
  TextReader reader(bytesOfFile(path));
  std::string text;
  while (!reader.peek().empty()) {
    if (reader.peek().find('\0') != std::string_view::npos)
      throw BadInput("is not text; check the path, or save it as UTF-8");
    text += reader.readPiece();
    if (text.size() > mostBytes) throw BadInput("is too large to be the file meant; check the path");
  }
  return text;
} catch (const BadInput& error) {
  throw BadInput(fmt::format("{} {}", quote(path), error.what()));
}

}  // namespace memplan
