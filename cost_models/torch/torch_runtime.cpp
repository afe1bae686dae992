#include "cost_models/torch/torch_runtime.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/allocator/caching_allocator.h"
#include "cost_models/torch/module.h"

namespace memplan {
namespace {

// Public reports put a PyTorch process with lazily loaded kernels at 300 to 400 MB, and NCCL's buffers beside that.
constexpr int64_t kTorchContextBytes = 500 * kMiB;
constexpr int64_t kNcclBytes = 500 * kMiB;
constexpr int64_t kTorchWorkspaceBytes = 512 * kMiB;

struct LoadedJob {
  TorchJob job;
  TorchProgram built;
  bool isTraced = false;
  double margin = 0;
  std::vector<std::string> caveats;
  int64_t workspaceBytes = 0;
};

class TorchProcess final : public Process {
 public:
  TorchProcess(const LoadedJob& loaded, CachingAllocator allocator)
      : loaded_(loaded), allocator_(std::move(allocator)), blocks_(loaded.built.program.buffers.size()) {
    for (const int64_t bytes : loaded.built.program.weights)
      isLoaded_ = isLoaded_ && (bytes == 0 || allocator_.allocate(bytes) != CachingAllocator::kNoBlock);
  }

  RunOutcome run(const SizedRun& run) override {
    RunOutcome outcome{.oom = !isLoaded_};
    allocator_.resetPeaks();
    // The first step of a training job has no optimizer state yet, so the second is the one that counts.
    if (!outcome.oom && loaded_.job.train && madeLasting_ == 0) iterate(run, outcome);
    if (!outcome.oom) iterate(run, outcome);
    outcome.reservedBytes = allocator_.reservedBytes();
    outcome.peakReservedBytes = allocator_.peakReservedBytes();
    return outcome;
  }

  std::unique_ptr<Process> clone() const override { return std::make_unique<TorchProcess>(*this); }
  std::vector<int64_t> driverBlocks() const override { return allocator_.segmentSizes(); }

 private:
  void iterate(const SizedRun& run, RunOutcome& outcome) {
    const std::vector<TorchProgram::Lasting>& lasting = loaded_.built.lasting;
    const std::vector<Event>& events = loaded_.built.program.events;
    for (size_t e = lasting.size(); e < events.size(); ++e) {
      const Event& event = events[e];
      while (madeLasting_ < lasting.size() && lasting[madeLasting_].firstUse <= e && !outcome.oom) {
        request(run.bufferBytes[lasting[madeLasting_].buffer], event.step, outcome);
        madeLasting_ += outcome.oom ? 0 : 1;
      }
      if (!event.allocates) {
        allocator_.free(std::exchange(blocks_[event.buffer], CachingAllocator::kNoBlock));
      } else if (!outcome.oom && run.bufferBytes[event.buffer] > 0) {
        blocks_[event.buffer] = request(run.bufferBytes[event.buffer], event.step, outcome);
      }
    }
  }

  CachingAllocator::BlockId request(int64_t bytes, uint32_t step, RunOutcome& outcome) {
    const int64_t taken = allocator_.takenBytes();
    const CachingAllocator::BlockId block = allocator_.allocate(bytes);
    outcome.oom = block == CachingAllocator::kNoBlock;
    if (outcome.oom || (allocator_.takenBytes() > taken && bytes > outcome.requestBytes)) {
      outcome.step = step;
      outcome.requestBytes = bytes;
    }
    return block;
  }

  const LoadedJob& loaded_;
  CachingAllocator allocator_;
  std::vector<CachingAllocator::BlockId> blocks_;
  size_t madeLasting_ = 0;
  bool isLoaded_ = true;
};

class TorchRuntime final : public Runtime {
 public:
  TorchRuntime(std::shared_ptr<const LoadedJob> loaded, const AllocatorSettings& settings)
      : loaded_(std::move(loaded)), settings_(settings) {}

  std::string description() const override {
    const TorchJob& job = loaded_->job;
    std::string text = job.train ? "PyTorch, training with " + job.optimizer : "PyTorch, inference";
    if (job.autocast) text += " under autocast";
    if (job.sharding != TorchJob::Sharding::None)
      text += fmt::format(", one of {} {} ranks", job.ranks, job.sharding == TorchJob::Sharding::Ddp ? "DDP" : "FSDP");
    return text + (loaded_->isTraced ? " (traced)" : " (from the export)");
  }
  std::vector<std::string> caveats() const override { return loaded_->caveats; }
  bool isEstimate() const override { return true; }
  double margin() const override { return loaded_->margin; }
  int64_t certainBytes() const override {
    int64_t bytes = program().weightBytes();
    for (const TorchProgram::Lasting& lasting : loaded_->built.lasting)
      bytes += program().buffers[lasting.buffer].bytes.value();
    return bytes;
  }
  Settings settings() const override { return settings_.changed(); }

  OverheadEstimate overhead() const override {
    const int64_t context = kTorchContextBytes + (loaded_->job.sharding != TorchJob::Sharding::None ? kNcclBytes : 0);
    return {context, loaded_->workspaceBytes, context};
  }

  const AllocationProgram& program() const override { return loaded_->built.program; }
  std::string_view phaseOf(uint32_t step) const override {
    constexpr std::string_view kNames[] = {"forward pass", "backward pass", "optimizer step", "gathering of outputs"};
    return kNames[static_cast<size_t>(loaded_->built.phases[step])];
  }

  size_t variantCount() const override { return settings_.expandableSegments ? 1 : 2; }
  std::string describeVariant(size_t variant) const override {
    return variantCount() == 1 ? "" : variant == 0 ? "falling addresses" : "rising addresses";
  }
  std::unique_ptr<Process> start(const ProcessSetup& setup) const override {
    const AllocatorDevice device{.capacity = setup.capacity,
                                 .addresses = setup.variant == 0 ? AddressOrder::Falling : AddressOrder::Rising};
    return std::make_unique<TorchProcess>(*loaded_, CachingAllocator(settings_, device));
  }

  bool hasHistory() const override { return true; }
  bool releasesCache() const override { return true; }
  std::unique_ptr<Runtime> tuned() const override {
    AllocatorSettings settings = settings_;
    settings.expandableSegments = true;
    return settings_.expandableSegments ? nullptr : std::make_unique<TorchRuntime>(loaded_, settings);
  }

 private:
  std::shared_ptr<const LoadedJob> loaded_;
  AllocatorSettings settings_;
};

}  // namespace

std::unique_ptr<Runtime> loadTorchRuntime(const Graph& graph, const RuntimeOptions& options) {
  if (options.ioBinding || options.concurrency > 1 || !options.version.empty())
    throw BadInput("--io-binding, --concurrency and --runtime-version do not apply to --runtime torch; drop them");
  AllocatorSettings settings = AllocatorSettings().with(options.settings);
  settings.expandableSegments = settings.expandableSegments || options.tuned;
  auto loaded = std::make_shared<LoadedJob>();
  if (options.torch) loaded->job = *options.torch;
  loaded->isTraced = isTrace(graph);
  if (loaded->isTraced && options.precision)
    throw BadInput("--precision: a trace has the types that it was made with; convert the module, and trace it again");
  RunBuilder builder;
  {
    const auto module = (loaded->isTraced ? moduleOfTrace : moduleOfExport)(graph, loaded->job, builder);
    writeIteration(*module, loaded->job, builder);
    loaded->margin = module->margin();
    loaded->caveats = module->caveats();
  }
  loaded->built = std::move(builder).finish();
  if (loaded->built.hasConvolution)
    loaded->workspaceBytes = workspaceAllowance(loaded->built.program, kTorchWorkspaceBytes);
  return std::make_unique<TorchRuntime>(std::move(loaded), settings);
}

}  // namespace memplan
