#include "cli/torch_flags.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/shared_flags.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/optimizers.h"

namespace memplan {

void TorchFlags::declare(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {{"--attention", "KIND", "torch: math (the default) holds the scores, and fused does not", &attention},
                {"--train", "", "Plan a training step; it implies --runtime torch", &train},
                {"--optimizer", "NAME", "One of " + join(optimizerNames(), ", ") + "; by default adamw", &optimizer},
                {"--fused-optimizer", "", "The optimizer has fused=True", &fusedOptimizer},
                {"--freeze", "GLOB", "Parameters that get no gradient: 'embeddings.*'", &freeze},
                {"--sparse-embeddings", "", "Embeddings have sparse=True", &sparseEmbeddings},
                {"--accumulate", "N", "Backward passes for each optimizer step", &accumulate},
                {"--checkpointing", "", "Each repeated layer is computed again in the backward pass", &checkpointing},
                {"--ddp", "N", "The share of one of N GPUs under DDP", &ddp},
                {"--fsdp", "N", "The share of one of N GPUs under FSDP", &fsdp},
                {"--keep-outputs", "N", "The outputs of N earlier batches stay on the device", &keepOutputs},
                {"--concat-outputs", "", "They are concatenated after each batch, as the Trainer does", &concatOutputs},
                {"--drop-output", "GLOB", "Outputs that are not kept", &dropOutputs}});
}

std::string TorchFlags::firstGiven() const {
  TorchFlags copy = *this;
  std::vector<Flag> flags;
  copy.declare(flags);
  for (const Flag& flag : flags)
    if (std::visit([](const auto* value) { return *value != std::remove_cvref_t<decltype(*value)>(); }, flag.target))
      return flag.name;
  return "";
}

TorchJob TorchFlags::parse() const {
  constexpr int64_t kMost = int64_t{1} << 24;
  TorchJob job{.fusedAttention = lowercase(attention) == "fused",
               .train = train,
               .fusedOptimizer = fusedOptimizer,
               .frozen = freeze,
               .sparseEmbeddings = sparseEmbeddings,
               .checkpoints = checkpointing,
               .concatenates = concatOutputs,
               .droppedOutputs = dropOutputs};
  if (!attention.empty() && !job.fusedAttention && lowercase(attention) != "math")
    throw BadInput(fmt::format("--attention: {} is unknown; use math or fused", quote(attention)));
  if (!optimizer.empty()) job.optimizer = findOptimizer(optimizer).name;
  job.sparseEmbeddings = job.sparseEmbeddings || job.optimizer == "sparseadam";
  job.accumulates = !accumulate.empty() && parseCount(accumulate, "--accumulate", kMost) > 1;
  if (!ddp.empty() && !fsdp.empty()) throw BadInput("--ddp and --fsdp exclude each other; give one of them");
  if (!ddp.empty()) job.sharding = TorchJob::Sharding::Ddp, job.ranks = parseCount(ddp, "--ddp", kMost);
  if (!fsdp.empty()) job.sharding = TorchJob::Sharding::Fsdp, job.ranks = parseCount(fsdp, "--fsdp", kMost);
  if (!keepOutputs.empty() && trim(keepOutputs) != "0")
    job.keptBatches = parseCount(keepOutputs, "--keep-outputs", kMost);
  if (keepOutputs.empty() && (concatOutputs || !dropOutputs.empty()))
    throw BadInput("--concat-outputs and --drop-output say how outputs are kept; add --keep-outputs N");
  const bool isForTraining = !optimizer.empty() || fusedOptimizer || !freeze.empty() || sparseEmbeddings ||
                             !accumulate.empty() || checkpointing || !ddp.empty() || !fsdp.empty();
  if (isForTraining && !train)
    throw BadInput("the flags for optimizers, gradients and ranks describe a training step; add --train");
  return job;
}

std::string flagsForChange(const RuntimeOptions& options, const RuntimeOptions& other) {
  const TorchJob& job = options.torch;
  const TorchJob& changed = other.torch;
  std::vector<std::string> flags;
  for (const auto& [key, value] : llvm::drop_begin(other.settings, options.settings.size()))
    flags.push_back(fmt::format("--set {}={}", key, value));
  const auto spell = [&](auto TorchJob::*field, std::string flag) {
    if (job.*field != changed.*field) flags.push_back(std::move(flag));
  };
  const auto lastOf = [](const std::vector<std::string>& globs) {
    return globs.empty() ? "" : shellWord(globs.back());
  };
  spell(&TorchJob::doublesAsFloats, "--precision fp32");
  spell(&TorchJob::autocast, "--precision amp");
  spell(&TorchJob::fusedAttention, "--attention fused");
  spell(&TorchJob::checkpoints, "--checkpointing");
  spell(&TorchJob::sparseEmbeddings, "--sparse-embeddings");
  spell(&TorchJob::optimizer, "--optimizer " + changed.optimizer);
  spell(&TorchJob::fusedOptimizer, changed.fusedOptimizer ? "--fused-optimizer" : "no --fused-optimizer");
  spell(&TorchJob::frozen, "--freeze " + lastOf(changed.frozen));
  spell(&TorchJob::sharding, fmt::format("--fsdp {}", changed.ranks));
  spell(&TorchJob::keptBatches, fmt::format("--keep-outputs {}", changed.keptBatches));
  spell(&TorchJob::concatenates, "no --concat-outputs");
  spell(&TorchJob::droppedOutputs, "--drop-output " + lastOf(changed.droppedOutputs));
  return join(flags, " ");
}

}  // namespace memplan
