#pragma once

#include <cstdint>
#include <string>

namespace memplan {

enum class ModelKind : uint8_t {
  Onnx,
  GenAi,       ///< A folder of ONNX Runtime GenAI, or its config.
  Checkpoint,  ///< A Transformers folder, its config.json, or a name on the Hub.
  Factory,     ///< package.module:function, or file.py:function.
  Served,      ///< A module in the Python process that started this one.
  SavedTrace,
};

inline bool isModule(ModelKind kind) { return kind != ModelKind::Onnx && kind != ModelKind::GenAi; }

/// What is none of the others is taken for an ONNX file, whose reader then says what is wrong with it.
ModelKind kindOfModel(const std::string& model);
/// Whether it is a name on the Hub or a factory's, which no folder must be put before. `folder` is where paths start.
bool isModelName(const std::string& model, const std::string& folder);

}  // namespace memplan
