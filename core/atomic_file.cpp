#include "core/atomic_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// Returns 0, or the error's number. Closes the descriptor.
int writeAndClose(int descriptor, std::string_view content, bool flushes) {
  if (descriptor < 0) return errno;
  int error = 0;
  while (error == 0 && !content.empty()) {
    const ssize_t written = ::write(descriptor, content.data(), content.size());
    if (written >= 0) content.remove_prefix(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  if (error == 0 && flushes && ::fsync(descriptor) != 0 && errno != EINVAL) error = errno;
  return ::close(descriptor) != 0 && error == 0 ? errno : error;
}

int replaceFile(const std::string& path, std::string_view content) {
  struct stat existing = {};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) return writeAndClose(::open(path.c_str(), O_WRONLY), content, false);
  char resolved[PATH_MAX];
  const std::string target = ::realpath(path.c_str(), resolved) != nullptr ? resolved : path;
  const std::string draft = fmt::format("{}.{}.tmp", target, ::getpid());
  const int descriptor = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return errno;
  if (exists) ::fchmod(descriptor, existing.st_mode);
  int error = writeAndClose(descriptor, content, true);
  if (error == 0 && ::rename(draft.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) ::unlink(draft.c_str());
  return error;
}

}  // namespace

void writeFileAtomically(const std::string& path, std::string_view content, std::string_view flag) {
  if (const int error = replaceFile(path, content); error != 0) {
    throw BadInput(fmt::format("{}: cannot write {} ({}); give another path", flag, quote(path), std::strerror(error)));
  }
}

void createFileAtomically(const std::string& path, std::string_view content, std::string_view flag) {
  const std::string draft = fmt::format("{}.{}.new", path, ::getpid());
  writeFileAtomically(draft, content, flag);
  // Unlike a rename, a link never replaces a file. Some file systems have no links.
  int error = ::link(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
  ::unlink(draft.c_str());
  if (error != 0 && error != EEXIST)
    error = writeAndClose(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), content, true);
  if (error == EEXIST)
    throw BadInput(fmt::format("{} exists and is left as it is; edit it, or give another {}", quote(path), flag));
  if (error != 0) throw BadInput(fmt::format("{}: cannot write {} ({})", flag, quote(path), std::strerror(error)));
}

}  // namespace memplan
