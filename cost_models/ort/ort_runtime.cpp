#include "cost_models/ort/ort_runtime.h"

#include <fmt/core.h>

#include "core/error.h"
#include "cost_models/ort/graph/build_program.h"
#include "cost_models/ort/ort_process.h"
#include "cost_models/ort/weight_orders.h"

namespace memplan {
namespace {

constexpr int kMostConcurrentRuns = 1024;

// Public reports put a lazily loaded context with cuBLAS and cuDNN at 300 to 800 MiB.
constexpr int64_t kContextBytes = 500 * kMiB;
constexpr int64_t kHandlesPerStreamBytes = 32 * kMiB;
constexpr int64_t kWorkspaceBytes = 512 * kMiB;
constexpr int64_t kDriverPageBytes = 2 * kMiB;

/// From 1.23 to 1.28, the memory of a pattern block serves only later blocks.
bool blockKeepsTag(int minorVersion) { return minorVersion >= 23 && minorVersion <= 28; }

Evaluator inputDimensions(const Graph& graph) {
  std::vector<Expr> dimensions;
  for (const TensorId input : graph.main.inputs)
    for (const Expr dimension : graph.tensors[input].boundedShape()) dimensions.push_back(dimension);
  return Evaluator(dimensions);
}

bool takesOnlyTensors(const Graph& graph) {
  return std::all_of(graph.main.inputs.begin(), graph.main.inputs.end(),
                     [&](TensorId input) { return graph.tensors[input].form == Value::Form::Tensor; });
}

OrtProgram timesConcurrency(OrtProgram built, int concurrency) {
  if (concurrency > 1)
    for (Buffer& buffer : built.program.buffers) buffer.bytes = buffer.bytes * concurrency;
  return built;
}

/// All that the arena's settings leave unchanged, shared with the tuned runtime.
struct LoadedModel {
  LoadedModel(const Graph& graph, const RuntimeOptions& options, const OrtSettings& settings)
      : minorVersion(options.version.empty() ? std::nullopt : std::optional(parseOrtMinorVersion(options.version))),
        concurrency(options.concurrency),
        ioBinding(options.ioBinding),
        built(timesConcurrency(buildOrtProgram(graph, {.cuda = settings.cuda,
                                                       .minorVersion = minorVersion.value_or(kNewestOrtMinor),
                                                       .optimizationLevel = settings.optimizationLevel,
                                                       .memoryReuse = settings.memoryReuse,
                                                       .ioBinding = options.ioBinding}),
                               concurrency)),
        script(built.program, built.subgraphBuffers),
        inputs(inputDimensions(graph)),
        allowsPatterns(built.allowsMemoryPatterns && takesOnlyTensors(graph)),
        workspaceBytes(built.hasConvolution ? workspaceAllowance(built.program, kWorkspaceBytes) : 0) {}

  int64_t patternKey(const Point& point) const {
    int64_t key = 0;
    for (const int64_t dimension : inputs.at(point)) key ^= dimension;
    return key;
  }

  std::optional<int> minorVersion;
  int concurrency;
  bool ioBinding;
  OrtProgram built;
  ReplayScript script;
  Evaluator inputs;
  bool allowsPatterns;
  int64_t workspaceBytes;
};

ArenaConfig effectiveArena(const OrtSettings& settings) {
  ArenaConfig config = settings.arena;
  // The CUDA provider does not pass this option on to its arena.
  if (settings.cuda) config.maxExtendBytes = ArenaConfig().maxExtendBytes;
  return config;
}

class OrtRuntime final : public Runtime {
 public:
  OrtRuntime(std::shared_ptr<const LoadedModel> model, const OrtSettings& settings, bool isTuned)
      : model_(std::move(model)),
        session_{.script = &model_->script, .settings = settings, .concurrency = model_->concurrency},
        isTuned_(isTuned) {
    if (settings.memoryPatterns && model_->allowsPatterns)
      session_.patternKey = [loaded = model_.get()](const Point& point) { return loaded->patternKey(point); };
    if (settings.cuda && !settings.weightsOutsideArena)
      orders_ = sampleWeightOrders(program().weights, effectiveArena(settings));
    if (orders_.empty()) session_.weightsOutside = program().weights;
  }

  std::string description() const override {
    const std::string version = model_->minorVersion
                                    ? fmt::format("1.{}", *model_->minorVersion)
                                    : fmt::format("1.{} to 1.{} (the worst)", kOldestOrtMinor, kNewestOrtMinor);
    return fmt::format("ONNX Runtime {}, {} provider", version, isCuda() ? "CUDA" : "CPU");
  }

  std::vector<std::string> caveats() const override {
    std::vector<std::string> caveats = model_->built.caveats;
    if (usesPatterns() && !model_->built.subgraphBuffers.empty())
      caveats.emplace_back(
          "The bodies of If, Loop and Scan have memory patterns of their own, which are counted as part of the main "
          "graph's; with enable_mem_pattern=0 nothing rests on that.");
    if (effectiveArena(session_.settings) != session_.settings.arena)
      caveats.emplace_back("The CUDA provider ignores max_power_of_two_extend_bytes.");
    if (model_->concurrency > 1 && session_.settings.usesArena)
      caveats.push_back(fmt::format(
          "Live bytes hold for any interleaving of the {} runs. Reserved bytes allow each run {} times its size for "
          "fragmentation, which covers every interleaving tried but is not proved; a session per worker needs no such "
          "allowance.",
          model_->concurrency, kInterleavingAllowance));
    if (model_->ioBinding)
      caveats.emplace_back("With IOBinding, each run's outputs are taken to be dropped before the next run starts.");
    return caveats;
  }

  Settings settings() const override { return session_.settings.changed(); }

  OverheadEstimate overhead() const override {
    if (!isCuda()) return {};
    const int streams = model_->concurrency;
    return {.contextBytes = kContextBytes + (streams - 1) * kHandlesPerStreamBytes + weightPageRounding(),
            .workspaceBytes = streams * model_->workspaceBytes,
            .processBytes = kContextBytes};
  }

  const AllocationProgram& program() const override { return model_->built.program; }

  size_t variantCount() const override { return versionCount() * std::max<size_t>(orders_.size(), 1); }

  std::string describeVariant(size_t variant) const override {
    std::string text;
    if (versionCount() > 1) text = keepsBlockTag(variant) ? "versions 1.23 to 1.28" : "versions 1.22, 1.29 and 1.30";
    if (orders_.size() > 1)
      text += fmt::format("{}weight order {} of {}", text.empty() ? "" : ", ", orderOf(variant) + 1, orders_.size());
    return text;
  }

  std::unique_ptr<Process> start(const ProcessSetup& setup) const override {
    std::optional<Arena> arena = loadedArena(setup);
    if (arena && setup.regionBytes > 0 && session_.settings.usesArena) {
      if (const Arena::Chunk region = arena->allocate(setup.regionBytes, Arena::kUntagged)) {
        arena->free(region, Arena::kUntagged);
      } else {
        arena.reset();
      }
    }
    return startOrtProcess(session_, std::move(arena), keepsBlockTag(setup.variant));
  }

  bool hasHistory() const override { return session_.settings.usesArena ? !wantsRegion() : usesPatterns(); }

  std::optional<int64_t> layoutKey(const Point& point) const override {
    return usesPatterns() ? std::optional(model_->patternKey(point)) : std::nullopt;
  }

  int64_t layoutBytes(const SizedRun& run) const override {
    return usesPatterns() ? model_->script.patternBlockBytes(model_->script.record(run.bufferBytes)) : 0;
  }

  bool decays(size_t variant) const override {
    return usesPatterns() && session_.settings.usesArena && keepsBlockTag(variant);
  }

  std::unique_ptr<Runtime> withoutDecay() const override {
    if (!decaysInSomeVersions()) return nullptr;
    auto other = std::make_unique<OrtRuntime>(*this);
    other->skipsDecay_ = true;
    return other;
  }

  bool wantsRegion() const override { return isTuned_ && session_.settings.usesArena; }

  std::unique_ptr<Runtime> tuned() const override {
    return std::make_unique<OrtRuntime>(model_, session_.settings.tuned(), true);
  }

 private:
  bool isCuda() const { return session_.settings.cuda; }
  bool usesPatterns() const { return static_cast<bool>(session_.patternKey); }

  size_t versionCount() const { return isCuda() && usesPatterns() && !model_->minorVersion && !skipsDecay_ ? 2 : 1; }
  size_t orderOf(size_t variant) const { return variant / versionCount(); }
  bool keepsBlockTag(size_t variant) const {
    if (versionCount() > 1) return variant % 2 == 0;
    return isCuda() && blockKeepsTag(model_->minorVersion.value_or(kNewestOrtMinor));
  }

  std::optional<Arena> loadedArena(const ProcessSetup& setup) const {
    Arena empty(effectiveArena(session_.settings), setup.capacity);
    if (orders_.empty()) {
      // The CPU provider maps or keeps the weights where they are, so they do not count towards the limit.
      const int64_t bytes = program().weightBytes();
      return (isCuda() ? empty.reserve(bytes) : empty.growDirectTo(bytes)) ? std::optional(empty) : std::nullopt;
    }
    const WeightOrder& order = orders_[orderOf(setup.variant)];
    if (!order.loaded || order.loaded->heldBytes() > setup.capacity)
      return loadWeights(program().weights, order.seed, std::move(empty));
    Arena arena = *order.loaded;
    arena.setCapacity(setup.capacity);
    return arena;
  }

  /// The driver gives whole pages to each allocation of more than half a page.
  int64_t weightPageRounding() const {
    if (!session_.settings.weightsOutsideArena && session_.settings.arena.strategy == ExtendStrategy::NextPowerOfTwo)
      return 0;
    int64_t lost = 0;
    for (const int64_t bytes : program().weights)
      if (bytes > kDriverPageBytes / 2) lost += roundUp(bytes, kDriverPageBytes) - bytes;
    return lost;
  }

  std::shared_ptr<const LoadedModel> model_;
  SessionModel session_;
  bool isTuned_;
  bool skipsDecay_ = false;
  std::vector<WeightOrder> orders_;  ///< Empty where the weights bypass the arena.
};

}  // namespace

std::unique_ptr<Runtime> loadOrtRuntime(const Graph& graph, const RuntimeOptions& options) {
  if (options.concurrency < 1 || options.concurrency > kMostConcurrentRuns)
    throw BadInput(
        fmt::format("--concurrency: {} is out of range; use 1 to {}", options.concurrency, kMostConcurrentRuns));
  const OrtSettings settings = parseOrtSettings(options);
  return std::make_unique<OrtRuntime>(std::make_shared<LoadedModel>(graph, options, settings), settings, options.tuned);
}

}  // namespace memplan
