#include "size_lists/text_stream.h"

#include <fmt/core.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr unsigned kPieceBytes = 1 << 18;

}  // namespace

TextStream::TextStream(std::string path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rb"), gzclose) {
  if (!file_) fail(fmt::format("cannot be opened: {}; check the path", std::strerror(errno)));
  readBytes();
  if (bytes_.starts_with("\xFF\xFE") || bytes_.starts_with("\xFE\xFF")) {
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<intptr_t>(decoder) == -1) fail("is UTF-16, which this system cannot decode; save it as UTF-8");
    decoder_.reset(decoder);
  }
  while (bytes_.starts_with("\xEF\xBB\xBF")) bytes_.erase(0, 3);
  refill();
}

void TextStream::fail(std::string_view why) const { throw BadInput(fmt::format("{} {}", quote(path_), why)); }

void TextStream::readBytes() {
  const size_t kept = bytes_.size();
  bytes_.resize(kept + kPieceBytes);
  const int count = gzread(file_.get(), bytes_.data() + kept, kPieceBytes);
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_ERRNO) fail(fmt::format("cannot be read: {}", std::strerror(errno)));
  if (count < 0 || code != Z_OK) fail("is a cut or damaged gzip file; copy it again");
  bytes_.resize(kept + count);
}

void TextStream::refill() {
  readBytes();
  if (decoder_) {
    text_.resize(2 * bytes_.size());
    char* in = bytes_.data();
    char* out = text_.data();
    size_t inLeft = bytes_.size();
    size_t outLeft = text_.size();
    // A character that straddles two pieces waits for the next one.
    const bool stopped = iconv(decoder_.get(), &in, &inLeft, &out, &outLeft) == static_cast<size_t>(-1);
    if (stopped && (errno != EINVAL || inLeft == bytes_.size())) fail("is cut or broken UTF-16; save it as UTF-8");
    text_.resize(text_.size() - outLeft);
    bytes_.erase(0, bytes_.size() - inLeft);
  } else {
    text_.swap(bytes_);
    bytes_.clear();
  }
  if (text_.find('\0') != std::string::npos) fail("is not text; check the path, or save it as UTF-8");
  next_ = text_.c_str();
}

std::string readSmallText(const std::string& path, size_t mostBytes) {
  TextStream stream(path);
  std::string text;
  while (stream.peek() != '\0') {
    if (text.size() == mostBytes)
      throw BadInput(fmt::format("{} is too large to be the file meant; check the path", quote(path)));
    text += stream.take();
  }
  return text;
}

}  // namespace memplan
