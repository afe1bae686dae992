#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace memplan {

/// What a PyTorch program does with its module, beyond plain inference under no_grad.
struct TorchJob {
  enum class Sharding : uint8_t { None, Ddp, Fsdp };

  bool autocast = false;
  bool doublesAsFloats = false;  ///< As after module.float().
  bool fusedAttention = false;

  bool train = false;
  std::string optimizer = "adamw";
  bool fusedOptimizer = false;
  std::vector<std::string> frozen;  ///< Globs over the parameters' names.
  bool sparseEmbeddings = false;
  bool accumulates = false;  ///< Gradients stay from one backward pass to the next.
  bool checkpoints = false;
  Sharding sharding = Sharding::None;
  int64_t ranks = 1;

  int64_t keptBatches = 0;  ///< Earlier batches whose outputs stay on the device.
  bool concatenates = false;
  std::vector<std::string> droppedOutputs;  ///< Globs over the outputs that are not kept.

  bool operator==(const TorchJob&) const = default;
};

}  // namespace memplan
