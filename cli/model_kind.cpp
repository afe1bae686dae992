#include "cli/model_kind.h"

#include <llvm/ADT/STLExtras.h>
#include <re2/re2.h>

#include <filesystem>
#include <fstream>

#include "cli/genai_folder.h"
#include "cli/tracer/python_process.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

namespace fs = std::filesystem;

fs::file_status statusOf(const fs::path& path) {
  std::error_code unreadable;
  return fs::status(path, unreadable);
}

bool isFactoryName(const std::string& model) {
  return RE2::FullMatch(model, R"(([[:alpha:]_][\w.]*|.+\.py):[[:alpha:]_]\w*)");
}

/// A path with a slip in it must not be sent to the Hub.
bool isHubName(const std::string& model, const fs::path& folder) {
  constexpr std::string_view kFileEndings[] = {".onnx", ".ort", ".json", ".pt",   ".pth",   ".bin",
                                               ".pb",   ".gz",  ".gguf", ".plan", ".engine"};
  return RE2::FullMatch(model, R"(\w[\w.-]*/\w[\w.-]*)") &&
         !llvm::is_contained(kFileEndings, lowercase(fs::path(model).extension().string())) &&
         !fs::exists(statusOf(folder / fs::path(model).parent_path()));
}

ModelKind kindOfFile(const fs::path& path) {
  constexpr size_t kHeadBytes = 1 << 16;
  std::string bytes(kHeadBytes, '\0');
  bytes.resize(std::ifstream(path, std::ios::binary).read(bytes.data(), kHeadBytes).gcount());
  const std::string head = decodeText(bytes);
  if (!trim(head).starts_with('{')) return ModelKind::Onnx;
  if (head.find("\"memplan_trace\"") != std::string::npos) return ModelKind::SavedTrace;
  const bool isConfig = path.filename() == "config.json" || head.find("\"model_type\"") != std::string::npos;
  return isConfig ? ModelKind::Checkpoint : ModelKind::Onnx;
}

}  // namespace

bool isModelName(const std::string& model, const std::string& folder) {
  return !fs::exists(statusOf(fs::path(folder) / model)) && (isFactoryName(model) || isHubName(model, folder));
}

ModelKind kindOfModel(const std::string& model) {
  if (PythonProcess::isParent()) return ModelKind::Served;
  if (isModelName(model, "")) return isFactoryName(model) ? ModelKind::Factory : ModelKind::Checkpoint;
  const fs::path path = model;
  if (!model.empty() && (path.filename() == kGenAiConfigName || fs::exists(statusOf(path / kGenAiConfigName))))
    return ModelKind::GenAi;
  if (fs::is_regular_file(statusOf(model))) return kindOfFile(model);
  return !model.empty() && fs::exists(statusOf(path / "config.json")) ? ModelKind::Checkpoint : ModelKind::Onnx;
}

}  // namespace memplan
