#include "core/protected_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <mutex>
#include <vector>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

struct ProtectedFile {
  dev_t device;
  ino_t inode;
  bool isInput;
};

std::mutex protectedFilesMutex;
std::vector<ProtectedFile> protectedFiles;

void protectFile(const std::string& path, bool isInput) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const std::lock_guard lock(protectedFilesMutex);
  protectedFiles.push_back({status.st_dev, status.st_ino, isInput});
}

}  // namespace

void protectInput(const std::string& path) { protectFile(path, /*isInput=*/true); }
void protectOutput(const std::string& path) { protectFile(path, /*isInput=*/false); }

void requireUnprotected(const std::string& path, std::string_view flag) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0) return;
  const std::lock_guard lock(protectedFilesMutex);
  for (const ProtectedFile& file : protectedFiles) {
    if (file.device != status.st_dev || file.inode != status.st_ino) continue;
    throw BadInput(fmt::format("{}: {} is {} of this command, which would be lost; give another path", flag,
                               quote(path), file.isInput ? "an input" : "another output"));
  }
}

}  // namespace memplan
