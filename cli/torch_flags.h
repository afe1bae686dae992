#pragma once

#include "cli/command.h"
#include "job/job.h"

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
  std::string generate;
  std::string cache;
  std::string lora;
  std::string quantize;
  std::string maxBoxes;

  void declare(std::vector<Flag>& flags);
  /// The first of these flags that is given; empty for none.
  std::string firstGiven() const;
  /// Likewise, of those that need the model's own code.
  std::string firstForModules() const;
  /// Throws BadInput.
  TorchJob parse() const;
  /// Throws BadInput where the flags do not go together in `job`, which a saved trace may have added to.
  void requireConsistent(const TorchJob& job) const;
};

/// The flags that turn a plan of `job` into one of `other`.
std::string flagsForChange(const Job& job, const Job& other);
std::string flagsForChange(const RuntimeOptions& options, const RuntimeOptions& other);

}  // namespace memplan
