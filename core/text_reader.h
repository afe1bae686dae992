#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

/// Files as streams of bytes and of text. Everything here throws BadInput, whose message lacks only the file's name
/// in front: "cannot be opened: ...".
namespace memplan {

/// Each call gives the next piece, which lasts until the call after it. Only the end is empty, and stays so.
/// The first piece has four bytes or more, unless it is all there is.
using ByteSource = std::function<std::string_view()>;

/// "-" is standard input. Gzip is undone.
ByteSource bytesOfFile(const std::string& path);
/// `content` must outlive the result.
ByteSource bytesOfText(std::string_view content);

/// Reads UTF-8, UTF-16 or UTF-32 as UTF-8, in constant memory and without the leading byte order mark.
/// Text in an 8-bit encoding passes as it is.
class TextReader {
 public:
  static constexpr size_t kLongestLine = size_t{1} << 16;

  explicit TextReader(ByteSource bytes);
  ~TextReader();

  /// The text that comes next, some tens of kilobytes at most; empty at the end. It lasts until the next other call.
  std::string_view peek();
  /// The same, and moves past it.
  std::string_view readPiece();
  /// A line ends at LF, CRLF or CR, which is left out. One over kLongestLine comes in parts. False at the end.
  bool readLine(std::string& line);

 private:
  class Decoder;

  std::unique_ptr<Decoder> decoder_;
  std::string_view unread_;
};

}  // namespace memplan
