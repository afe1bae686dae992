#include "measure/installed_ort.h"

#include <filesystem>
#include <set>

#include "core/text.h"

namespace memplan {
namespace {

using std::filesystem::path;

std::string_view environmentText(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

/// In order of their names; none where the folder cannot be read.
std::set<path> entriesOf(const path& folder) {
  std::set<path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    entries.insert(entry->path());
  return entries;
}

void addPackageFolders(const path& prefix, std::vector<path>& folders) {
  for (const char* libraries : {"local/lib", "lib"}) {
    for (const path& python : entriesOf(prefix / libraries)) {
      if (python.filename().string().starts_with("python3"))
        folders.insert(folders.end(), {python / "site-packages", python / "dist-packages"});
    }
  }
}

std::vector<path> packageFolders() {
  std::vector<path> folders;
  std::error_code error;
  for (const std::string_view folder : split(environmentText("PYTHONPATH"), ':'))
    if (!folder.empty()) folders.emplace_back(folder);
  path prefix =
      environmentText("VIRTUAL_ENV").empty() ? environmentText("CONDA_PREFIX") : environmentText("VIRTUAL_ENV");
  for (const std::string_view folder : split(environmentText("PATH"), ':'))
    if (prefix.empty() && folder.starts_with('/') && exists(path(folder) / "python3", error))
      prefix = (path(folder) / "..").lexically_normal();
  // Only a virtual environment hides the user's own packages.
  if (!exists(prefix / "pyvenv.cfg", error)) addPackageFolders(path(environmentText("HOME")) / ".local", folders);
  if (!prefix.empty()) addPackageFolders(prefix, folders);
  // Installed by pip, memplan lies among the packages, whether or not that environment is active.
  for (path folder = read_symlink(path("/proc/self/exe"), error); folder.has_relative_path();
       folder = folder.parent_path())
    if (folder.filename().string().ends_with("-packages")) folders.push_back(folder);
  return folders;
}

std::optional<RuntimeVersion> findOrtVersion() {
  for (const path& folder : packageFolders()) {
    std::optional<RuntimeVersion> found;
    for (const path& entry : entriesOf(folder)) {
      const std::string name = entry.filename().string();
      // The GPU package sorts last, and is the one that a plan is about where both are there.
      const bool isOrt = name.starts_with("onnxruntime-") || name.starts_with("onnxruntime_gpu-");
      if (!isOrt || !(name.ends_with(".dist-info") || name.ends_with(".egg-info"))) continue;
      if (const auto version = RuntimeVersion::parse(name.substr(name.find('-') + 1))) found = version;
    }
    if (found) return RuntimeVersion{found->major, found->minor, /*isInstalled=*/true};
  }
  return std::nullopt;
}

}  // namespace

std::optional<RuntimeVersion> installedOrtVersion() {
  static const std::optional<RuntimeVersion> version = findOrtVersion();
  return version;
}

}  // namespace memplan
