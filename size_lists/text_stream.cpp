#include "size_lists/text_stream.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {

TextStream::TextStream(std::string path) : path_(std::move(path)) { ahead(1); }

std::string_view TextStream::ahead(size_t bytes) try {
  if (!reader_) reader_.emplace(bytesOfFile(path_));
  while (text_.size() - next_ < bytes && !reader_->peek().empty()) {
    if (reader_->peek().find('\0') != std::string_view::npos)
      throw BadInput("is not text; check the path, or save it as UTF-8");
    text_.erase(0, next_).append(reader_->readPiece());
    next_ = 0;
  }
  return std::string_view(text_).substr(next_);
} catch (const BadInput& error) {
  throw BadInput(fmt::format("{} {}", quote(path_), error.what()));
}

}  // namespace memplan
