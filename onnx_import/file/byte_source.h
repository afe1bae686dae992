#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace memplan {

/// Random access to a file or to memory. A file is read through a small window, since the pages of a mapped one
/// would count toward the process's memory.
class ByteSource {
 public:
  explicit ByteSource(std::string_view bytes) : size_(bytes.size()), window_(bytes) {}
  /// Throws BadInput, without the path, unless it is a regular file that can be read.
  static ByteSource open(const std::string& path) { return ByteSource(openDescriptor(path)); }
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  ~ByteSource();

  uint64_t size() const { return size_; }
  /// Up to `count` bytes, fewer at the end. Valid until the next call.
  std::string_view read(uint64_t offset, uint64_t count);

 private:
  explicit ByteSource(int descriptor);
  static int openDescriptor(const std::string& path);

  int descriptor_ = -1;
  uint64_t size_ = 0;
  uint64_t windowStart_ = 0;
  std::string_view window_;
  std::string buffer_;
};

}  // namespace memplan
