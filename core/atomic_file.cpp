#include "core/atomic_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>

#include "core/error.h"
#include "core/protected_files.h"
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

bool namesDescriptor(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::equivalent(path.parent_path(), "/dev/fd", error);
}

/// Where the links lead, whether or not a file is there. It stops at a descriptor: /dev/stdout gives /dev/fd/1.
std::filesystem::path followLinks(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int i = 0; i < kMostLinks && !namesDescriptor(path) && std::filesystem::is_symlink(path, error); ++i)
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  return path;
}

/// The open descriptor that `target` names, or the standard stream that is redirected to it.
std::optional<int> descriptorOf(const std::filesystem::path& target) {
  if (int named = 0; namesDescriptor(target) && llvm::to_integer(target.filename().native(), named)) return named;
  struct stat file = {};
  if (::stat(target.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream = {};
    if (::fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino)
      return descriptor;
  }
  return std::nullopt;
}

int replaceFile(const std::string& path, std::string_view content) {
  const std::string target = followLinks(path);
  // Through the descriptor, the content follows what the stream already holds.
  if (const auto stream = descriptorOf(target)) return writeAndClose(::dup(*stream), content, false);
  struct stat existing = {};
  const bool exists = ::stat(target.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) return writeAndClose(::open(target.c_str(), O_WRONLY), content, false);
  if (exists && ::access(target.c_str(), W_OK) != 0) return errno;
  const std::string draft = fmt::format("{}.{}.tmp", target, ::getpid());
  const int descriptor = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return errno;
  if (exists) ::fchmod(descriptor, existing.st_mode);
  int error = writeAndClose(descriptor, content, true);
  if (error == 0 && ::rename(draft.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) ::unlink(draft.c_str());
  protectOutput(target);
  return error;
}

}  // namespace

void writeFileAtomically(const std::string& path, std::string_view content, std::string_view flag) {
  requireUnprotected(path, flag);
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
