#include "core/text_reader.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/protected_files.h"

namespace memplan {
namespace text_streams {

constexpr size_t kReadPieceBytes = size_t{1} << 16;

// The two streams have the names that RapidJSON asks for.
struct EncodedBytes {
  using Ch = char;

  const char* Peek4() const { return piece.size() >= 4 ? piece.data() : nullptr; }
  char Take() {
    if (piece.empty()) piece = source();
    isPastTheEnd = piece.empty();
    if (isPastTheEnd) return '\0';
    const char byte = piece.front();
    piece.remove_prefix(1);
    return byte;
  }

  ByteSource source;
  std::string_view piece = source();
  bool isPastTheEnd = false;
};

struct DecodedText {
  using Ch = char;

  void Put(char byte) { text += byte; }

  std::string text;
};

}  // namespace text_streams

using text_streams::kReadPieceBytes;

ByteSource bytesOfFile(const std::string& path) {
  protectInput(path == "-" ? "/dev/stdin" : path);
  gzFile opened = path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb");
  if (opened == nullptr) throw BadInput(fmt::format("cannot be opened: {}; check the path", std::strerror(errno)));
  return [file = std::shared_ptr<gzFile_s>(opened, gzclose), buffer = std::string(kReadPieceBytes, '\0')]() mutable {
    const int count = gzread(file.get(), buffer.data(), kReadPieceBytes);
    int code = Z_OK;
    gzerror(file.get(), &code);
    if (code == Z_ERRNO) throw BadInput(fmt::format("cannot be read: {}", std::strerror(errno)));
    if (count < 0 || code != Z_OK) throw BadInput("is a cut or damaged gzip file; copy it again");
    return std::string_view(buffer.data(), count);
  };
}

ByteSource bytesOfText(std::string_view content) {
  return [content]() mutable {
    const std::string_view piece = content.substr(0, kReadPieceBytes);
    content.remove_prefix(piece.size());
    return piece;
  };
}

/// RapidJSON tells the encoding and converts it.
class TextReader::Decoder {
 public:
  explicit Decoder(ByteSource source) : bytes_{std::move(source)}, units_(bytes_) {}

  std::string_view next() {
    decoded_.text.clear();
    // `units_` reads one unit ahead, so the bytes run out when the last unit has been taken.
    while (!bytes_.isPastTheEnd && decoded_.text.size() < kReadPieceBytes) {
      if (units_.GetType() == rapidjson::kUTF8) {
        decoded_.Put(static_cast<char>(units_.Peek()));
        decoded_.text += std::exchange(bytes_.piece, {});
        units_.Take();
      } else if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(units_, decoded_)) {
        // As Unicode prescribes. A log that is cut inside a character must still be read, and no size parses with it.
        decoded_.text += "\uFFFD";
      }
    }
    return decoded_.text;
  }

 private:
  text_streams::EncodedBytes bytes_;
  rapidjson::AutoUTFInputStream<unsigned, text_streams::EncodedBytes> units_;
  text_streams::DecodedText decoded_;
};

TextReader::TextReader(ByteSource bytes) : decoder_(std::make_unique<Decoder>(std::move(bytes))) {}
TextReader::~TextReader() = default;

std::string_view TextReader::peek() {
  if (unread_.empty()) unread_ = decoder_->next();
  return unread_;
}

std::string_view TextReader::readPiece() {
  peek();
  return std::exchange(unread_, {});
}

bool TextReader::readLine(std::string& line) {
  line.clear();
  if (peek().empty()) return false;
  while (line.size() < kLongestLine && !peek().empty()) {
    const std::string_view part = unread_.substr(0, kLongestLine - line.size());
    const size_t length = std::ranges::find_if(part, [](char c) { return c == '\n' || c == '\r'; }) - part.begin();
    line += part.substr(0, length);
    unread_.remove_prefix(std::min(length + 1, part.size()));
    if (length == part.size()) continue;
    if (part[length] == '\r' && peek().starts_with('\n')) unread_.remove_prefix(1);
    break;
  }
  return true;
}

}  // namespace memplan
