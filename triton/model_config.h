#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace memplan::triton {

/// Any size, in `dims`.
constexpr int64_t kOpenDim = -1;

struct Input {
  std::string name;
  std::vector<int64_t> dims;  ///< As the model gets them, so after any `reshape`; without the batch.
  bool isRagged = false;      ///< Requests are joined end to end, so `dims` do not bound what the model gets.
};

struct InstanceGroup {
  enum class Kind : uint8_t { Gpu, Cpu, ChosenByModel };

  Kind kind = Kind::Gpu;
  int64_t count = 0;          ///< On each of its GPUs; 0 where the backend's default applies.
  std::vector<int64_t> gpus;  ///< Empty: all.
  int64_t profiles = 1;       ///< Of a TensorRT engine; an instance has a context for each.
};

struct VersionPolicy {
  int64_t latest = 1;  ///< How many of the highest are loaded, unless `specific` is set.
  std::optional<std::vector<int64_t>> specific;
};

using Parameters = std::map<std::string, std::string>;

/// What a config.pbtxt says that bears on memory. The defaults are those of a model without that file.
struct ModelConfig {
  std::string backend;  ///< Or else its `platform`; empty where the model's file must tell.
  std::string runtime;
  std::string fileName;
  Parameters fileNameByCapability;  ///< The keys are as "7.5".
  VersionPolicy versions;
  std::vector<InstanceGroup> groups = {{}};

  int64_t maxBatch = 0;  ///< 0 where Triton forms no batches.
  std::vector<Input> inputs;
  std::vector<Input> warmupInputs;
  bool listsInputsAndOutputs = false;  ///< Else the backend completes the config from the model.

  Parameters parameters;
  int graphLevel = 0;
  std::map<std::string, Parameters> gpuAccelerators;
  bool hasCpuAccelerator = false;
  bool capturesCudaGraphs = false;
  bool doublesBuffers = false;  ///< TensorRT's backend keeps a second set of inputs and outputs.
  bool keepsSequenceState = false;
  std::optional<std::vector<std::string>> ensembleSteps;
};

/// Throws BadInput, which starts with `path` and, where that is known, the line.
ModelConfig parseModelConfig(const std::string& text, const std::string& path);

}  // namespace memplan::triton
