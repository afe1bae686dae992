#include "cost_models/torch/torch_runtime.h"

#include <fmt/core.h>

#include "core/error.h"
#include "cost_models/shapes/shape_draws.h"
#include "cost_models/torch/cache_walk.h"
#include "cost_models/torch/job_changes.h"
#include "cost_models/torch/module.h"

namespace memplan {
namespace {

// Public reports put a PyTorch process with lazily loaded kernels at 300 to 400 MB, and NCCL's buffers beside that.
constexpr int64_t kTorchContextBytes = 500 * kMiB;
constexpr int64_t kNcclBytes = 500 * kMiB;

/// All that the allocator's settings leave unchanged.
struct LoadedJob {
  LoadedJob(const Graph& graph, const RuntimeOptions& options, int capability)
      : isTraced(isTrace(graph)), built(build(graph, options, capability)), sizer(built.program) {}

  TorchProgram build(const Graph& graph, const RuntimeOptions& options, int capability) {
    RunBuilder builder({.counted = options.countsWorkspace,
                        .capabilities = capability > 0 ? std::vector{capability} : std::vector<int>(),
                        .heuristic = CudnnHeuristic::A});
    {
      const auto module = (isTraced ? moduleOfTrace : moduleOfExport)(graph, options.torch, builder);
      writeIteration(*module, options.torch, builder);
      margin = module->margin();
      caveats = module->caveats();
    }
    return std::move(builder).finish();
  }

  bool isTraced;
  double margin = 0;
  std::vector<std::string> caveats;
  TorchProgram built;
  ProgramSizer sizer;
};

AllocatorSettings allocatorSettingsOf(const RuntimeOptions& options) {
  AllocatorSettings settings = AllocatorSettings().with(options.settings);
  settings.expandableSegments = settings.expandableSegments || options.tuned;
  return settings;
}

class TorchRuntime final : public Runtime {
 public:
  TorchRuntime(std::shared_ptr<const LoadedJob> loaded, const RuntimeOptions& options)
      : Runtime(options), loaded_(std::move(loaded)), settings_(allocatorSettingsOf(options)) {
    constexpr std::string_view kPhases[] = {"forward pass", "backward pass", "optimizer step", "gathering of outputs"};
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
              .variants = {"falling addresses", "rising addresses"},
              .hasTunedSettings = options.tuned || !settings_.expandableSegments,
              .canLimit = true,
              .limitBytes = options.limitBytes.value_or(0)};
    for (const TorchProgram::Lasting& lasting : built.lasting)
      facts_.certainBytes += built.program.buffers[lasting.buffer].bytes.value();
    for (const TorchPhase phase : built.phases) facts_.phases.push_back(kPhases[static_cast<size_t>(phase)]);
    if (!built.program.workspaces.empty()) facts_.variants.emplace_back("no workspace");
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
    return changesToTorchJob(graph, options_, heaviest);
  }

 private:
  std::string description() const {
    const TorchJob& job = options_.torch;
    std::string text = job.train ? "PyTorch, training with " + job.optimizer : "PyTorch, inference";
    if (job.autocast) text += " under autocast";
    if (job.sharding != TorchJob::Sharding::None)
      text += fmt::format(", one of {} {} ranks", job.ranks, job.sharding == TorchJob::Sharding::Ddp ? "DDP" : "FSDP");
    return text + (loaded_->isTraced ? " (traced)" : " (from the export)");
  }

  std::shared_ptr<const LoadedJob> loaded_;
  AllocatorSettings settings_;
};

}  // namespace

std::unique_ptr<Runtime> loadTorchRuntime(const Graph& graph, const RuntimeOptions& options, int capability) {
  if (options.ioBinding || options.concurrency > 1 || options.version)
    throw BadInput("--io-binding, --concurrency and --runtime-version do not apply to --runtime torch; drop them");
  if (isTrace(graph) && options.precision)
    throw BadInput("--precision: a trace has the types that it was made with; convert the module, and trace it again");
  return std::make_unique<TorchRuntime>(std::make_shared<LoadedJob>(graph, options, capability), options);
}

}  // namespace memplan
