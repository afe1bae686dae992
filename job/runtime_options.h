#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/data_type.h"
#include "job/torch_job.h"

namespace memplan {

enum class RuntimeKind : uint8_t { OrtCuda, OrtCpu, Torch, TensorRt, Ideal };

/// As --runtime takes it.
std::string_view nameOf(RuntimeKind kind);
/// Throws BadInput.
RuntimeKind runtimeKindNamed(std::string_view name);

struct RuntimeVersion {
  int major = 0;
  int minor = 0;
  bool isInstalled = false;  ///< It was found in the environment, and not named.

  /// "1.26" or "1.26.1". Empty for anything else.
  static std::optional<RuntimeVersion> parse(std::string_view text);
  std::string toString() const;
};

/// Runtime options under the runtime's own names.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// The tensors that ONNX Runtime GenAI binds, by name.
struct GenAiJob {
  std::set<std::string> pasts;
  std::set<std::string> presents;
  std::string logits;
  bool sharesCache = false;  ///< Each present is written into its past.
};

/// How the model is deployed.
struct RuntimeOptions {
  RuntimeKind kind = RuntimeKind::OrtCuda;
  std::optional<RuntimeVersion> version;  ///< Empty: the newest that is modelled.
  Settings settings;
  bool tuned = false;                 ///< The recommended settings override `settings`.
  std::optional<int64_t> limitBytes;  ///< A limit on the allocator, by whatever setting the runtime has for that.
  std::optional<DataType> precision;  ///< Plan the model as if its float32 tensors were converted to this.
  bool ioBinding = false;             ///< Inputs and outputs stay on the device.
  int concurrency = 1;                ///< Runs in flight at once on one loaded model.
  bool countsWorkspace = true;        ///< That of cuDNN.
  /// The most work space that a node takes, by operator, where memplan does not know it.
  std::map<std::string, int64_t> scratch;
  bool allowsUnknownScratch = false;  ///< Where no verdict is asked for. It is then left out, with a caveat.
  std::optional<GenAiJob> genAi;
  TorchJob torch;  ///< Only for RuntimeKind::Torch.

  bool isOrt() const { return kind == RuntimeKind::OrtCuda || kind == RuntimeKind::OrtCpu; }
  bool runsOnHost() const { return kind == RuntimeKind::OrtCpu; }
};

}  // namespace memplan
