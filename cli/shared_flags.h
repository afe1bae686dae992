#pragma once

#include "cli/torch_flags.h"
#include "onnx_import/import.h"
#include "planner/plan.h"

/// The flags that several commands take, and their meaning. Parsing throws BadInput.
namespace memplan {

/// The model, and the shapes that it will be given.
struct ModelFlags {
  std::string path;
  std::string batch;
  InputRequest inputs;

  void declare(std::vector<Flag>& flags);
  std::optional<int64_t> parsedBatch() const;
  /// Reads the model and derives its shapes. Its warnings go to standard error.
  Model load() const { return load(read()); }
  SourceModel read() const;
  Model load(const SourceModel& source) const;
};

struct RuntimeFlags {
  std::string name;
  std::string version;
  std::vector<std::string> settings;
  bool tuned = false;
  std::string precision;
  bool ioBinding = false;
  std::string concurrency;
  TorchFlags torch;

  void declare(std::vector<Flag>& flags);
  RuntimeOptions parse() const;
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
