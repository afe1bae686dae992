#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/text_reader.h"

namespace memplan {

/// A text file for a parser: a character at a time, with a look ahead and with its lines counted.
/// Throws BadInput for a file that is missing, cut or not text.
class TextStream {
 public:
  explicit TextStream(std::string path);

  /// What comes next: `bytes` or more, unless the file ends sooner. It lasts until the next other call.
  std::string_view ahead(size_t bytes);
  /// Enough of that to tell the file's format.
  std::string_view head() { return ahead(size_t{1} << 18); }
  /// NUL at the end.
  char peek() const { return text_[next_]; }
  char take() {
    const char taken = peek();
    if (taken == '\0') return taken;
    if (++next_ == text_.size()) ahead(1);
    if (taken == '\n' || (taken == '\r' && peek() != '\n')) ++line_;
    return taken;
  }
  void skip(size_t bytes) {
    for (; bytes > 0; --bytes) take();
  }
  /// Of the next character, from 1.
  uint32_t line() const { return line_; }

 private:
  std::string path_;
  std::optional<TextReader> reader_;
  std::string text_;
  size_t next_ = 0;
  uint32_t line_ = 1;
};

}  // namespace memplan
