#include "measure/validate/zero_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

std::filesystem::path makeTemporaryFolder() {
  std::string name = (std::filesystem::temp_directory_path() / "memplan-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr)
    throw std::filesystem::filesystem_error("mkdtemp", name, {errno, std::generic_category()});
  return name;
}

/// The location as a path below the model's folder.
std::filesystem::path checkedLocation(const std::string& location) {
  std::filesystem::path path = std::filesystem::path(location).lexically_normal();
  if (!path.has_filename() || path.is_absolute() || *path.begin() == ".." || path == ".")
    throw BadInput(
        fmt::format("external data {} lies outside the model's folder, which ONNX Runtime refuses; save the "
                    "model again with its data beside it",
                    quote(location)));
  return path;
}

}  // namespace

std::vector<std::string> absentWeightFiles(const std::string& modelPath, const ExternalFiles& files) {
  std::vector<std::string> absent;
  for (const auto& [location, length] : files) {
    std::error_code error;
    const uintmax_t size =
        std::filesystem::file_size(std::filesystem::path(modelPath).parent_path() / checkedLocation(location), error);
    if (error || size < static_cast<uintmax_t>(length)) absent.push_back(location);
  }
  return absent;
}

LoadableModel::LoadableModel(const std::string& modelPath, const ExternalFiles& files) : path_(modelPath) {
  namespace fs = std::filesystem;
  const std::vector<std::string> absent = absentWeightFiles(modelPath, files);
  if (absent.empty()) return;
  try {
    const fs::path model = fs::absolute(modelPath);
    const fs::path folder = makeTemporaryFolder();
    folder_ = folder.string();
    for (const auto& [location, length] : files) {
      const fs::path file = folder / checkedLocation(location);
      fs::create_directories(file.parent_path());
      if (fs::is_symlink(file)) continue;  // Another spelling of a file that is there.
      if (std::binary_search(absent.begin(), absent.end(), location)) {
        std::ofstream(file, std::ios::app).close();
        fs::resize_file(file, std::max<uintmax_t>(length, fs::file_size(file)));
      } else if (!fs::exists(file)) {
        fs::create_symlink(model.parent_path() / location, file);
      }
    }
    // Made last, so that no data file can be written through this link.
    path_ = (folder / model.filename()).string();
    fs::create_symlink(model, path_);
  } catch (const fs::filesystem_error& error) {
    discard();
    throw BadInput(
        fmt::format("cannot make zeros for the absent weights ({}); set TMPDIR to a folder that can hold them",
                    error.code().message()));
  }
}

void LoadableModel::discard() {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
  folder_.clear();
}

}  // namespace memplan
