#pragma once

#include "cli/command.h"
#include "job/runtime_options.h"

namespace memplan {

/// What a PyTorch job does.
struct TorchFlags {
  std::string attention;
  bool train = false;
  std::string optimizer;
  bool fusedOptimizer = false;
  std::vector<std::string> freeze;
  bool sparseEmbeddings = false;
  std::string accumulate;
  bool checkpointing = false;
  std::string ddp;
  std::string fsdp;
  std::string keepOutputs;
  bool concatOutputs = false;
  std::vector<std::string> dropOutputs;

  void declare(std::vector<Flag>& flags);
  /// The first of these flags that is given; empty for none.
  std::string firstGiven() const;
  /// Throws BadInput.
  TorchJob parse() const;
};

/// The flags that turn a plan under `options` into one under `other`.
std::string flagsForChange(const RuntimeOptions& options, const RuntimeOptions& other);

}  // namespace memplan
