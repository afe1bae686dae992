// Any bytes as a list of sizes, and as an image. BadInput is the only way to fail.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "core/error.h"
#include "size_lists/image_header.h"
#include "size_lists/size_list.h"

namespace memplan {
namespace {

void readAsList(std::string_view bytes) {
  static const int file = ::memfd_create("sizes", 0);
  if (::ftruncate(file, 0) != 0 || ::pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  const SizeList list = readSizeList("/proc/self/fd/" + std::to_string(file), {.rate = 100});
  for (const Sample& sample : list.samples)
    if (sample.height < 1 || sample.width < 1 || sample.count < 1) std::abort();
}

}  // namespace
}  // namespace memplan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  try {
    std::istringstream image(bytes);
    if (!memplan::readImageHeader(image)) memplan::readAsList(bytes);
  } catch (const memplan::BadInput&) {
  }
  return 0;
}
