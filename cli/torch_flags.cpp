#include "cli/torch_flags.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/shared_flags.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/optimizers.h"

namespace memplan {
namespace {

void requireOneOf(const std::string& value, std::string_view flag, std::string_view first, std::string_view second) {
  if (!value.empty() && lowercase(value) != first && lowercase(value) != second)
    throw BadInput(fmt::format("{}: {} is unknown; use {} or {}", flag, quote(value), first, second));
}

}  // namespace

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
                {"--keep-outputs", "N",
                 "The outputs of N earlier batches stay on the device; by default the last one's", &keepOutputs},
                {"--concat-outputs", "", "They are concatenated after each batch, as the Trainer does", &concatOutputs},
                {"--drop-output", "GLOB", "Outputs that are not kept", &dropOutputs},
                {"--generate", "N", "Generate N new tokens after a prompt of seq tokens", &generate},
                {"--cache", "KIND", "For --generate: dynamic (the default) or static", &cache},
                {"--lora", "RANK", "PEFT's adapters on all linear layers", &lora},
                {"--quantize", "TYPE", "Weights as bitsandbytes holds them: nf4 or int8", &quantize},
                {"--max-boxes", "N", "The most boxes in one image's labels; by default 100", &maxBoxes}});
}

std::string TorchFlags::firstForModules() const {
  return TorchFlags{.generate = generate, .cache = cache, .lora = lora, .quantize = quantize, .maxBoxes = maxBoxes}
      .firstGiven();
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
  TorchJob job{.quantization = lowercase(quantize),
               .staticCache = lowercase(cache) == "static",
               .train = train,
               .fusedOptimizer = fusedOptimizer,
               .frozen = freeze,
               .sparseEmbeddings = sparseEmbeddings,
               .checkpoints = checkpointing,
               .gathersOutputs = !keepOutputs.empty(),
               .concatenates = concatOutputs,
               .droppedOutputs = dropOutputs};
  requireOneOf(attention, "--attention", "math", "fused");
  requireOneOf(cache, "--cache", "dynamic", "static");
  requireOneOf(quantize, "--quantize", "nf4", "int8");
  if (!attention.empty())
    job.attention = lowercase(attention) == "fused" ? TorchJob::Attention::Fused : TorchJob::Attention::Math;
  if (!generate.empty()) job.newTokens = parseCount(generate, "--generate", kMost);
  if (!lora.empty()) job.loraRank = parseCount(lora, "--lora", kMost);
  if (!maxBoxes.empty()) job.mostBoxes = parseCount(maxBoxes, "--max-boxes", kMost);
  if (!optimizer.empty()) job.optimizer = findOptimizer(optimizer).name;
  job.sparseEmbeddings = job.sparseEmbeddings || job.optimizer == "sparseadam";
  job.accumulates = !accumulate.empty() && parseCount(accumulate, "--accumulate", kMost) > 1;
  if (!ddp.empty() && !fsdp.empty()) throw BadInput("--ddp and --fsdp exclude each other; give one of them");
  if (!ddp.empty()) job.sharding = TorchJob::Sharding::Ddp, job.ranks = parseCount(ddp, "--ddp", kMost);
  if (!fsdp.empty()) job.sharding = TorchJob::Sharding::Fsdp, job.ranks = parseCount(fsdp, "--fsdp", kMost);
  if (!keepOutputs.empty())
    job.keptBatches = trim(keepOutputs) == "0" ? 0 : parseCount(keepOutputs, "--keep-outputs", kMost);
  if (keepOutputs.empty() && (concatOutputs || !dropOutputs.empty()))
    throw BadInput("--concat-outputs and --drop-output say how outputs are kept; add --keep-outputs N");
  return job;
}

void TorchFlags::requireConsistent(const TorchJob& job) const {
  const bool isForTraining = !optimizer.empty() || fusedOptimizer || !freeze.empty() || sparseEmbeddings ||
                             !accumulate.empty() || checkpointing || !ddp.empty() || !fsdp.empty();
  if (isForTraining && !job.train)
    throw BadInput("the flags for optimizers, gradients and ranks describe a training step; add --train");
  if (job.train && job.newTokens > 0) throw BadInput("--train and --generate are two jobs; plan one at a time");
  if (!cache.empty() && job.newTokens == 0) throw BadInput("--cache is the cache of a generation; add --generate N");
}

std::string flagsForChange(const Job& job, const Job& other) {
  std::string flags = flagsForChange(job.runtime, other.runtime);
  for (const auto& [name, most] : other.inputs.atMost) {
    const auto given = findNamed(job.inputs.dims, name);
    const IntSet kept = (given != job.inputs.dims.end() ? given->second.values : IntSet({1, most})).within({0, most});
    flags += fmt::format("--dim {}={}", name, (kept.empty() ? IntSet(Interval::of(most)) : kept).toString());
  }
  return flags;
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
  spell(&TorchJob::train, "--train");
  spell(&TorchJob::newTokens, fmt::format("--generate {}", changed.newTokens));
  spell(&TorchJob::staticCache, "--cache static");
  spell(&TorchJob::loraRank, fmt::format("--lora {}", changed.loraRank));
  spell(&TorchJob::quantization, "--quantize " + changed.quantization);
  spell(&TorchJob::mostBoxes, fmt::format("--max-boxes {}", changed.mostBoxes));
  spell(&TorchJob::doublesAsFloats, "--precision " + TracedJob::of(other).precision);
  spell(&TorchJob::autocast, "--precision amp");
  spell(&TorchJob::attention, changed.fusesAttention() ? "--attention fused" : "--attention math");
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
