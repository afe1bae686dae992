#pragma once

#include <iconv.h>

#include <cstdint>
#include <memory>
#include <string>

struct gzFile_s;

namespace memplan {

/// A text file read once, in pieces: gunzipped, in UTF-8, without a byte order mark, and with its lines counted.
/// Throws BadInput for a file that is missing, cut or not text.
class TextStream {
 public:
  explicit TextStream(std::string path);

  /// The file's first kilobytes. Only before anything is taken.
  std::string_view head() const { return text_; }
  /// NUL at the end.
  char peek() const { return *next_; }
  char take() {
    const char taken = *next_;
    if (taken == '\0') return taken;
    if (*++next_ == '\0') refill();
    if (taken == '\n' || (taken == '\r' && *next_ != '\n')) ++line_;
    return taken;
  }
  /// Of the next character, from 1.
  uint32_t line() const { return line_; }

 private:
  void readBytes();
  void refill();
  [[noreturn]] void fail(std::string_view why) const;

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::unique_ptr<void, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  std::string bytes_;
  std::string text_;
  const char* next_ = "";
  uint32_t line_ = 1;
};

/// The whole text of a file that has at most `mostBytes`. Throws BadInput.
std::string readSmallText(const std::string& path, size_t mostBytes);

}  // namespace memplan
