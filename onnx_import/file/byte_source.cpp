#include "onnx_import/file/byte_source.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/error.h"

namespace memplan {
namespace {

constexpr uint64_t kWindowBytes = 32 << 10;

[[noreturn]] void failToRead() {
  throw BadInput(errno == ENOENT ? std::string("no such file; check the path")
                                 : fmt::format("cannot be read ({}); check the path", std::strerror(errno)));
}

}  // namespace

int ByteSource::openDescriptor(const std::string& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0) failToRead();
  if (S_ISDIR(status.st_mode)) throw BadInput("is a folder; name the .onnx file in it");
  if (!S_ISREG(status.st_mode)) throw BadInput("is not a regular file; save the model to one");
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) failToRead();
  return descriptor;
}

ByteSource::ByteSource(int descriptor)
    : descriptor_(descriptor), size_(std::max<off_t>(::lseek(descriptor, 0, SEEK_END), 0)) {}

ByteSource::~ByteSource() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::string_view ByteSource::read(uint64_t offset, uint64_t count) {
  if (offset >= size_) return {};
  count = std::min(count, size_ - offset);
  if (offset < windowStart_ || offset + count > windowStart_ + window_.size()) {
    buffer_.resize(std::min(std::max(count, kWindowBytes), size_ - offset));
    for (size_t done = 0; done < buffer_.size();) {
      const ssize_t got =
          ::pread(descriptor_, &buffer_[done], buffer_.size() - done, static_cast<off_t>(offset + done));
      if (got < 0) failToRead();
      if (got == 0) throw BadInput("shrank while it was read; try again when it is fully written");
      done += got;
    }
    windowStart_ = offset;
    window_ = buffer_;
  }
  return window_.substr(offset - windowStart_, count);
}

}  // namespace memplan
