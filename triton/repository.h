#pragma once

#include "triton/model_config.h"

namespace memplan::triton {

/// One model's folder.
struct StoredModel {
  std::string name;
  std::string folder;
  std::string configPath;  ///< The file may be absent.
  ModelConfig config;
  std::string backend;            ///< As Triton infers it: "onnxruntime", "tensorrt", "python"; empty if it cannot.
  std::vector<int64_t> versions;  ///< Those that are present and that its policy loads, rising.

  /// The file that a card of this compute capability (75 for 7.5) loads. It may be absent.
  std::string fileOf(int64_t version, int capability) const;
};

/// Whether `path` is a folder or a config.pbtxt, and so no memplan.toml.
bool namesRepository(const std::string& path);

/// The models of a repository, by name. One model's folder, or its config.pbtxt, is a repository of that model alone.
/// `configName` is the server's --model-config-name. Throws BadInput.
std::vector<StoredModel> readRepository(const std::string& path, const std::string& configName);

}  // namespace memplan::triton
