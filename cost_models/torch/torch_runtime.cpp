#include "cost_models/torch/torch_runtime.h"

#include <fmt/core.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/shapes/shape_draws.h"
#include "cost_models/torch/cache_walk.h"
#include "cost_models/torch/job_changes.h"
#include "cost_models/torch/module.h"

namespace memplan {
namespace {

// Public reports put a PyTorch process with lazily loaded kernels at 300 to 400 MB, and NCCL's buffers beside that.
constexpr int64_t kTorchContextBytes = 500 * kMiB;
constexpr int64_t kNcclBytes = 500 * kMiB;

bool holdsBFloat16(const Graph& graph) {
  return std::ranges::any_of(graph.main.weights,
                             [&](TensorId id) { return graph.tensors[id].type == DataType::BFloat16; });
}

/// All that the allocator's settings leave unchanged.
struct LoadedJob {
  LoadedJob(const Graph& graph, const RuntimeOptions& options, int capability)
      : trace(graph.traced ? &graph.traced->traceOf(options, capability) : nullptr),
        traced(graph.traced),
        built(build(graph, options, capability)),
        sizer(built.program) {}

  TorchProgram build(const Graph& graph, const RuntimeOptions& options, int capability) {
    RunBuilder builder({.counted = options.countsWorkspace,
                        .capabilities = capability > 0 ? std::vector{capability} : std::vector<int>(),
                        .heuristic = CudnnHeuristic::A});
    TorchJob job = options.torch;
    const bool lacksKernel = job.fusesAttention() && capability > 0 && capability < kAmpere && holdsBFloat16(graph);
    if (lacksKernel) job.attention = TorchJob::Attention::Math;
    {
      const auto module = trace != nullptr ? moduleOfTrace(*trace, traced->dimensions, job, builder)
                                           : moduleOfExport(graph, job, builder);
      writeIteration(*module, job, builder);
      margin = module->margin();
      caveats = module->caveats();
      cacheBytes = module->cacheBytes();
    }
    if (lacksKernel) caveats.emplace_back("This card has no fused attention in bf16, so the scores are held.");
    if (capability == 0 &&
        (trace != nullptr ? trace->cards.lo >= kAmpere : job.fusesAttention() && holdsBFloat16(graph)))
      caveats.emplace_back(
          "Attention is taken to have the kernels of Ampere and later cards; name an older one with --gpu.");
    TorchProgram finished = std::move(builder).finish();
    if (finished.pagedBytes > 0)
      caveats.push_back(
          fmt::format("The optimizer's {} of state go to the host when the device is full, which is slow.",
                      formatBytes(finished.pagedBytes)));
    return finished;
  }

  const Trace* trace;
  std::shared_ptr<const TracedModel> traced;  ///< It owns `trace`.
  double margin = 0;
  std::vector<std::string> caveats;
  Expr cacheBytes;
  TorchProgram built;
  ProgramSizer sizer;
};

class TorchRuntime final : public Runtime {
 public:
  TorchRuntime(std::shared_ptr<const LoadedJob> loaded, const RuntimeOptions& options)
      : Runtime(options), loaded_(std::move(loaded)), settings_(allocatorSettingsOf(options)) {
    constexpr std::string_view kPhases[] = {"forward pass",         "backward pass", "optimizer step",
                                            "gathering of outputs", "prompt",        "decoding"};
    const TorchProgram& built = loaded_->built;
    const int64_t context = kTorchContextBytes + (options.torch.sharding != TorchJob::Sharding::None ? kNcclBytes : 0);
    facts_ = {.name = "PyTorch",
              .description = description(),
              .caveats = loaded_->caveats,
              .settings = settings_.changed(),
              .isEstimate = true,
              .overhead = {.contextBytes = context, .processBytes = context},
              .margin = loaded_->margin,
              .certainBytes = built.program.weightBytes(),
              .cacheBytes = loaded_->cacheBytes,
              .pagedBytes = built.pagedBytes,
              .variants = {"falling addresses", "rising addresses"},
              .hasTunedSettings = options.tuned || !settings_.expandableSegments,
              .canLimit = true,
              .limitBytes = options.limitBytes.value_or(0)};
    for (const TorchProgram::Lasting& lasting : built.lasting)
      facts_.certainBytes += built.program.buffers[lasting.buffer].bytes.value();
    for (const TorchPhase phase : built.phases) facts_.phases.push_back(kPhases[static_cast<size_t>(phase)]);
    if (!built.program.workspaces.empty()) facts_.variants.emplace_back("no workspace");
    if (std::ranges::any_of(built.program.workspaces, &Workspace::isOptional))
      facts_.caveats.emplace_back(
          "Where a convolution's workspace does not fit, PyTorch takes a slower engine without.");
  }

  const ProgramSizer& sizer() const override { return loaded_->sizer; }

  Fit fit(const FitQuestion& asked) const override {
    FitQuestion question = asked;
    const bool hasFraction = settings_.memoryFraction < 1 && asked.capacity != kInfinity;
    if (hasFraction)
      question.capacity = static_cast<int64_t>(settings_.memoryFraction * static_cast<double>(asked.capacity));
    question.capacity = std::min(question.capacity, options_.limitBytes.value_or(kInfinity));
    const TorchProcess unbounded(loaded_->built, options_.torch.train, CachingAllocator(settings_));
    const CacheWalk walk = walkCache(unbounded, settings_, sizer(), question);
    Fit fit{.holds = walk.neededBytes <= question.capacity,
            .method = Fit::Method::States,
            .states = walk.states,
            .runs = walk.runs,
            .reservedBytes = walk.neededBytes,
            .fillsAnyRoom = !listShapes(question.ranges, 1)};
    if (settings_.memoryFraction == 1) fit.leastCapacity = walk.neededBytes;
    if (question.isGlance()) return fit;
    RunOrder order = replayOrder(*this, {asked.capacity}, walk.shapes);
    fit.holds = fit.holds && !order.fails();
    for (const RunOutcome& outcome : order.outcomes)
      fit.reservedBytes = std::max(fit.reservedBytes, outcome.peakReservedBytes);
    if (fit.holds || order.fails()) fit.order = std::move(order);
    if (!fit.holds && hasFraction && walk.neededBytes <= asked.capacity)
      fit.bindingSetting = fmt::format("per_process_memory_fraction={}", settings_.memoryFraction);
    return fit;
  }

  std::unique_ptr<Process> start(const ProcessSetup& setup) const override {
    const AllocatorDevice device{.capacity = std::min(setup.capacity, options_.limitBytes.value_or(kInfinity)),
                                 .totalBytes = setup.capacity,
                                 .addresses = setup.variant == 1 ? AddressOrder::Rising : AddressOrder::Falling};
    return std::make_unique<TorchProcess>(loaded_->built, options_.torch.train, CachingAllocator(settings_, device),
                                          /*takesWorkspace=*/setup.variant < 2);
  }

  std::unique_ptr<Runtime> reconfigured(const RuntimeOptions& options) const override {
    return std::make_unique<TorchRuntime>(loaded_, options);
  }

  std::vector<Alternative> alternatives(const Graph& graph, const Point& heaviest) const override {
    return changesToTorchJob(graph, loaded_->trace, options_, heaviest);
  }

 private:
  std::string description() const {
    const TorchJob& job = options_.torch;
    std::string text = job.train ? "PyTorch, training with " + job.optimizer : "PyTorch, inference";
    if (job.newTokens > 0)
      text = fmt::format("PyTorch, generating {} new tokens with a {} cache", withCommas(job.newTokens),
                         job.staticCache ? "static" : "dynamic");
    if (job.loraRank > 0) text += fmt::format(", LoRA of rank {}", job.loraRank);
    if (!job.quantization.empty()) text += ", weights in " + job.quantization;
    if (job.autocast) text += " under autocast";
    if (job.sharding != TorchJob::Sharding::None)
      text += fmt::format(", one of {} {} ranks", job.ranks, job.sharding == TorchJob::Sharding::Ddp ? "DDP" : "FSDP");
    return text + (loaded_->trace != nullptr ? " (traced)" : " (from the export)");
  }

  std::shared_ptr<const LoadedJob> loaded_;
  AllocatorSettings settings_;
};

}  // namespace

std::unique_ptr<Runtime> loadTorchRuntime(const Graph& graph, const RuntimeOptions& options, int capability) {
  if (options.ioBinding || options.concurrency > 1 || options.version)
    throw BadInput("--io-binding, --concurrency and --runtime-version do not apply to --runtime torch; drop them");
  return std::make_unique<TorchRuntime>(std::make_shared<LoadedJob>(graph, options, capability), options);
}

}  // namespace memplan
