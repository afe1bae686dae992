#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace memplan {

/// What a PyTorch program does with its module, beyond plain inference under no_grad.
struct TorchJob {
  enum class Sharding : uint8_t { None, Ddp, Fsdp };
  enum class Attention : uint8_t { AsWritten, Math, Fused };

  bool autocast = false;
  bool doublesAsFloats = false;  ///< As after module.float().
  Attention attention = Attention::AsWritten;
  std::string quantization;  ///< "nf4" or "int8", as bitsandbytes has them.
  int64_t mostBoxes = 100;   ///< In the labels of one image.

  int64_t newTokens = 0;  ///< To generate after the prompt.
  bool staticCache = false;
  /// Of the steps that generate them. A plan replays so many at each of thousands of states.
  int64_t mostReplayedSteps = 16;

  bool train = false;
  std::string optimizer = "adamw";
  bool fusedOptimizer = false;
  std::vector<std::string> frozen;  ///< Globs over the parameters' names.
  bool sparseEmbeddings = false;
  bool accumulates = false;  ///< Gradients stay from one backward pass to the next.
  bool checkpoints = false;
  int64_t loraRank = 0;
  Sharding sharding = Sharding::None;
  int64_t ranks = 1;

  int64_t keptBatches = 1;  ///< Earlier batches whose outputs stay on the device.
  /// They pile up. Otherwise one variable holds them, until the next call returns.
  bool gathersOutputs = false;
  bool concatenates = false;
  std::vector<std::string> droppedOutputs;  ///< Globs over the outputs that are not kept.

  bool fusesAttention() const { return attention == Attention::Fused; }
  bool operator==(const TorchJob&) const = default;
};

}  // namespace memplan
