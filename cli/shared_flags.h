#pragma once

#include "cli/torch_flags.h"
#include "job/input_syntax.h"
#include "onnx_import/import.h"
#include "planner/plan.h"

/// The flags that several commands take, and their meaning. Parsing throws BadInput.
namespace memplan {

/// Derives the shapes. Warnings go to standard error.
Model loadModel(const SourceModel& source, const InputRequest& request);

/// The model, and the shapes that it will be given.
struct ModelFlags {
  std::string path;
  std::string batch;
  InputTexts inputs;
  bool trustsCode = false;
  std::string folder;  ///< Where a factory is looked for: that of memplan.toml, or else the current one.

  void declare(std::vector<Flag>& flags);
  std::optional<int64_t> parsedBatch() const;
  InputRequest parse() const;
  /// These two are for an ONNX file.
  Model load() const { return loadModel(read(), parse()); }
  SourceModel read() const;
};

struct RuntimeFlags {
  std::string name;
  std::string version;
  std::vector<std::string> settings;
  bool tuned = false;
  std::string precision;
  bool ioBinding = false;
  std::string concurrency;
  std::string workspace;
  std::vector<std::string> scratch;
  TorchFlags torch;

  void declare(std::vector<Flag>& flags);
  /// `isModule`: the model is a PyTorch module, or a trace of one.
  RuntimeOptions parse(bool isModule = false) const;
};

/// In budget_flags.cpp.
struct BudgetFlags {
  std::string vram;
  std::string gpu;
  std::string overhead;
  std::string reserve;

  void declare(std::vector<Flag>& flags);
  Budget parse() const;
};

/// Whether the value of --gpu is a file, and not the name of a device.
bool namesProfileFile(const std::string& gpu);

/// A whole number from 1 to `most`.
int64_t parseCount(std::string_view text, std::string_view flag, int64_t most);

}  // namespace memplan
