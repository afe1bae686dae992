#include "triton/repository.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <filesystem>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan::triton {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestConfig = size_t{1} << 20;
constexpr std::string_view kConfigFileName = "config.pbtxt";

struct Backend {
  std::string_view name;
  std::string_view platform;
  std::string_view fileName;
};

/// In the order in which Triton looks for their files.
constexpr Backend kBackends[] = {{"tensorflow", "tensorflow_savedmodel", "model.savedmodel"},
                                 {"tensorflow", "tensorflow_graphdef", "model.graphdef"},
                                 {"tensorrt", "tensorrt_plan", "model.plan"},
                                 {"onnxruntime", "onnxruntime_onnx", "model.onnx"},
                                 {"openvino", "", "model.xml"},
                                 {"pytorch", "pytorch_libtorch", "model.pt"},
                                 {"python", "", "model.py"}};

std::set<std::string> subfoldersOf(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // A link that leads nowhere here may be a model or a version on the server.
    if (entry.is_directory() || !entry.exists()) names.insert(entry.path().filename());
  }
  return names;
}

std::vector<int64_t> loadedVersions(const fs::path& folder, const VersionPolicy& policy) {
  std::vector<int64_t> versions;
  for (const std::string& name : subfoldersOf(folder)) {
    int64_t version = 0;
    // Triton passes over names with leading zeros.
    if (llvm::StringRef(name).getAsInteger(10, version) || name != std::to_string(version)) continue;
    if (!policy.specific || llvm::is_contained(*policy.specific, version)) versions.push_back(version);
  }
  llvm::sort(versions);
  if (!policy.specific && std::ssize(versions) > policy.latest)
    versions.erase(versions.begin(), versions.end() - policy.latest);
  return versions;
}

std::string backendOf(const StoredModel& model) {
  const ModelConfig& config = model.config;
  for (const Backend& backend : kBackends) {
    const auto isStored = [&](int64_t version) {
      return fs::exists(fs::path(model.folder) / std::to_string(version) / backend.fileName);
    };
    if (!config.backend.empty()    ? config.backend == backend.platform
        : !config.fileName.empty() ? config.fileName == backend.fileName
                                   : llvm::any_of(model.versions, isStored))
      return std::string(backend.name);
  }
  return config.backend;
}

StoredModel readModelFolder(const fs::path& folder, const fs::path& configPath, std::string name) {
  StoredModel model{.name = std::move(name), .folder = folder, .configPath = configPath};
  if (fs::exists(fs::symlink_status(configPath)))
    model.config = parseModelConfig(readSmallText(model.configPath, kLargestConfig), model.configPath);
  model.versions = loadedVersions(folder, model.config.versions);
  model.backend = backendOf(model);
  return model;
}

fs::path configIn(const fs::path& folder, const std::string& configName) {
  const fs::path named = folder / "configs" / (configName + ".pbtxt");
  return !configName.empty() && fs::exists(named) ? named : folder / kConfigFileName;
}

std::vector<StoredModel> readModels(const fs::path& path, const std::string& configName) {
  const bool isConfig = path.extension() == ".pbtxt";
  if (isConfig || fs::exists(path / kConfigFileName)) {
    const fs::path folder = !isConfig ? path : path.has_parent_path() ? path.parent_path() : ".";
    return {readModelFolder(folder, isConfig ? path : configIn(folder, configName), fs::canonical(folder).filename())};
  }
  std::vector<StoredModel> models;
  for (const std::string& name : subfoldersOf(path)) {
    if (!name.starts_with('.')) models.push_back(readModelFolder(path / name, configIn(path / name, configName), name));
  }
  return models;
}

}  // namespace

std::string StoredModel::fileOf(int64_t version, int capability) const {
  const auto forCard = config.fileNameByCapability.find(fmt::format("{}.{}", capability / 10, capability % 10));
  const std::string& given = forCard != config.fileNameByCapability.end() ? forCard->second : config.fileName;
  const fs::path file = fs::path(folder) / std::to_string(version) / (given.empty() ? "model.onnx" : given);
  std::error_code absent;
  return fs::is_directory(file, absent) ? file / "model.onnx" : file;
}

bool namesRepository(const std::string& path) {
  std::error_code absent;
  return path.ends_with(".pbtxt") || fs::is_directory(path, absent);
}

std::vector<StoredModel> readRepository(const std::string& path, const std::string& configName) try {
  if (!fs::exists(path)) throw BadInput(fmt::format("{} does not exist; check the path", quote(path)));
  std::vector<StoredModel> models = readModels(path, configName);
  if (llvm::any_of(models,
                   [](const StoredModel& model) { return !model.backend.empty() || fs::exists(model.configPath); }))
    return models;
  throw BadInput(
      fmt::format("{} is no Triton model repository, which has a MODEL/config.pbtxt or MODEL/1/model.onnx; name one, "
                  "or a memplan.toml",
                  quote(path)));
} catch (const fs::filesystem_error& error) {
  throw BadInput(fmt::format("{} cannot be read: {}", quote(error.path1().native()), error.code().message()));
}

}  // namespace memplan::triton
