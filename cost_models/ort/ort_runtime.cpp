#include "cost_models/ort/ort_runtime.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/fit/ort_fit.h"

namespace memplan {
namespace {

constexpr int kMostConcurrentRuns = 1024;

// Public reports put a lazily loaded context with cuBLAS and cuDNN at 300 to 800 MiB.
constexpr int64_t kContextBytes = 500 * kMiB;
constexpr int64_t kHandlesPerStreamBytes = 32 * kMiB;
constexpr int64_t kDriverPageBytes = 2 * kMiB;

bool takesOnlyTensors(const Graph& graph) {
  return std::all_of(graph.main.inputs.begin(), graph.main.inputs.end(),
                     [&](TensorId input) { return graph.tensors[input].form == Value::Form::Tensor; });
}

OrtProgram programOf(const Graph& graph, const RuntimeOptions& options, int capability) {
  if (options.concurrency < 1 || options.concurrency > kMostConcurrentRuns)
    throw BadInput(
        fmt::format("--concurrency: {} is out of range; use 1 to {}", options.concurrency, kMostConcurrentRuns));
  const OrtSettings settings = parseOrtSettings(options);
  WorkspaceTarget target = settings.cudnn;
  target.counted = options.countsWorkspace;
  if (capability > 0) target.capabilities = {capability};
  OrtProgram built = buildOrtProgram(graph, {.cuda = settings.cuda,
                                             .minorVersion = modelledOrtMinor(options.version),
                                             .optimizationLevel = settings.optimizationLevel,
                                             .memoryReuse = settings.memoryReuse,
                                             .ioBinding = options.ioBinding || options.genAi,
                                             .prefersChannelsLast = settings.prefersChannelsLast,
                                             .scratchByOperator = options.scratch,
                                             .needsAllScratch = !options.allowsUnknownScratch,
                                             .workspace = target,
                                             .capability = capability});
  if (options.genAi) built.genAi = handBuffersToGenAi(built.program, *options.genAi);
  if (options.concurrency == 1) return built;
  for (Buffer& buffer : built.program.buffers) buffer.bytes = buffer.bytes * options.concurrency;
  for (Workspace& workspace : built.program.workspaces) workspace.mostBytes = workspace.mostBytes * options.concurrency;
  return built;
}

ArenaConfig effectiveArena(const OrtSettings& settings) {
  ArenaConfig config = settings.arena;
  // The CUDA provider does not pass this option on to its arena.
  if (settings.cuda) config.maxExtendBytes = ArenaConfig().maxExtendBytes;
  return config;
}

}  // namespace

OrtRuntime::Model::Model(const Graph& graph, const RuntimeOptions& options, int capability)
    : built(programOf(graph, options, capability)),
      sizer(built.program),
      script(sizer, built.subgraphBuffers),
      keys(graph),
      allowsPatterns(built.allowsMemoryPatterns && takesOnlyTensors(graph)) {}

OrtRuntime::OrtRuntime(const Graph& graph, const RuntimeOptions& options, int capability)
    : OrtRuntime(std::make_shared<Model>(graph, options, capability), options) {}

OrtRuntime::OrtRuntime(std::shared_ptr<const Model> model, const RuntimeOptions& options)
    : Runtime(options),
      model_(std::move(model)),
      session_{.script = &model_->script, .settings = parseOrtSettings(options), .concurrency = options.concurrency} {
  const OrtSettings& settings = session_.settings;
  const int minor = modelledOrtMinor(options.version);
  session_.blockKeepsTag = settings.cuda && minor >= kFirstLeakingOrtMinor && minor <= kLastLeakingOrtMinor;
  if (settings.memoryPatterns && model_->allowsPatterns)
    session_.patternKey = [keys = &model_->keys](const Point& point) { return keys->at(point); };
  const std::vector<int64_t>& weights = model_->built.untouchedWeights;
  if (settings.cuda && !settings.weightsOutsideArena)
    orders_ = sampleWeightOrders(weights, effectiveArena(settings), model_->built.repackedWeights);
  if (orders_.empty()) session_.weightsOutside = weights;
  describe();
  listCaveats();
}

void OrtRuntime::describe() {
  const OrtSettings& settings = session_.settings;
  const int minor = modelledOrtMinor(options_.version);
  facts_.version = options_.version.value_or(RuntimeVersion{1, minor});
  facts_.name = "ONNX Runtime " + facts_.version->toString();
  const char* origin = !options_.version ? " (the newest)" : options_.version->isInstalled ? " (installed)" : "";
  facts_.description = fmt::format("{}{}, {} provider", facts_.name, origin, settings.cuda ? "CUDA" : "CPU");
  facts_.settings = settings.changed();
  if (settings.cuda) {
    facts_.overhead = {
        .contextBytes = kContextBytes + (options_.concurrency - 1) * kHandlesPerStreamBytes + weightPageRounding(),
        .processBytes = kContextBytes};
  }
  facts_.variants.clear();
  for (const bool takesWorkspace : {true, false}) {
    if (!takesWorkspace && model_->built.program.workspaces.empty()) break;
    for (size_t order = 0; order < weightOrderCount(); ++order) {
      std::vector<std::string> parts;
      if (orders_.size() > 1) parts.push_back(fmt::format("weight order {} of {}", order + 1, orders_.size()));
      if (!model_->built.program.workspaces.empty())
        parts.emplace_back(takesWorkspace ? "the most workspace" : "no workspace");
      facts_.variants.push_back(join(parts, ", "));
    }
  }
  facts_.hasTunedSettings = !options_.genAi;
  if (const auto& genAi = model_->built.genAi) facts_.cacheBytes = genAi->cacheBytes, facts_.isEstimate = true;
  facts_.canLimit = settings.usesArena && !options_.genAi;
  facts_.limitBytes = settings.arena.limit == kInfinity ? 0 : settings.arena.limit;
  facts_.bytesBesideLimit = settings.cuda ? 0 : model_->built.program.weightBytes();
  facts_.presizesRegion = options_.tuned && settings.usesArena;
  facts_.sharedArenaFactor = facts_.presizesRegion ? kInterleavingAllowance : 0;
}

void OrtRuntime::listCaveats() {
  std::vector<std::string>& caveats = facts_.caveats = model_->built.caveats;
  if (const int minor = modelledOrtMinor(options_.version); minor != facts_.version->minor)
    caveats.push_back(fmt::format("ONNX Runtime {} is {} than those that memplan knows, and is planned as 1.{}.",
                                  options_.version->toString(), minor == kNewestOrtMinor ? "newer" : "older", minor));
  if (patternKeys() != nullptr && !model_->built.subgraphBuffers.empty())
    caveats.emplace_back(
        "The bodies of If, Loop and Scan have memory patterns of their own, which are counted as part of the main "
        "graph's; with enable_mem_pattern=0 nothing rests on that.");
  if (effectiveArena(session_.settings) != session_.settings.arena)
    caveats.emplace_back("The CUDA provider ignores max_power_of_two_extend_bytes.");
  if (options_.concurrency > 1 && session_.settings.usesArena)
    caveats.push_back(fmt::format(
        "Live bytes hold for any interleaving of the {} runs. Reserved bytes allow each run {} times its size for "
        "fragmentation, which covers every interleaving tried but is not proved; a session per worker needs no such "
        "allowance.",
        options_.concurrency, kInterleavingAllowance));
  if (options_.genAi)
    caveats.emplace_back("GenAI keeps the cache and the logits in a second arena, whose growth counts at its worst.");
  if (options_.ioBinding)
    caveats.emplace_back("With IOBinding, each run's outputs are taken to be dropped before the next run starts.");
}

Fit OrtRuntime::fit(const FitQuestion& question) const {
  if (!model_->built.genAi) return fitInSession(question);
  int64_t slack = 0;
  for (const ShapeRange& range : question.ranges) slack = std::max(slack, model_->built.genAi->slackAt(range.heaviest));
  if (slack >= question.capacity) return {};
  FitQuestion rest = question;
  if (rest.capacity != kInfinity) rest.capacity -= slack;
  Fit fit = fitInSession(rest);
  fit.reservedBytes += slack;
  if (fit.leastCapacity) *fit.leastCapacity += slack;
  if (!fit.holds) fit.order = {};  // It fails only where the other arena has taken all that it can.
  return fit;
}

Fit OrtRuntime::fitInSession(const FitQuestion& question) const {
  const OrtSettings& settings = session_.settings;
  if (!settings.usesArena) return fitWithoutArena(*this, question);
  Fit fit = facts_.presizesRegion ? fitInOneRegion(*this, question) : fitInGrowingArena(*this, question);
  if (!fit.holds && settings.arena.limit < question.capacity)
    fit.bindingSetting =
        fmt::format("{}={}", settings.cuda ? "gpu_mem_limit" : "max_mem", formatBytes(settings.arena.limit));
  return fit;
}

std::unique_ptr<Process> OrtRuntime::start(const ProcessSetup& setup) const {
  std::optional<Arena> arena = loadedArena(setup.capacity, setup.variant % weightOrderCount());
  if (arena && setup.regionBytes > 0 && session_.settings.usesArena && !arena->presize(setup.regionBytes))
    arena.reset();
  return startOrtProcess(session_, std::move(arena), /*takesWorkspace=*/setup.variant < weightOrderCount());
}

std::unique_ptr<Runtime> OrtRuntime::reconfigured(const RuntimeOptions& options) const {
  return std::make_unique<OrtRuntime>(model_, options);
}

std::vector<Alternative> OrtRuntime::alternatives(const Graph& /*graph*/, const Point& heaviest) const {
  const auto workspace = findWorkspacePeak(program(), sizer().at(heaviest));
  if (!workspace || workspace->addedBytes == 0) return {};
  std::vector<Alternative> offers;
  const auto offer = [&](const char* summary, const char* key, const char* value) {
    offers.push_back({summary, options_});
    offers.back().options.settings.emplace_back(key, value);
  };
  // Tensor cores want their channels last, so cuDNN copies what it gives them.
  const OrtProgram& built = model_->built;
  if (built.convolutionTypes.contains(DataType::Float32) && session_.settings.cudnn.tf32)
    offer("float32 without tensor cores, which is slower", "use_tf32", "0");
  if (built.convolutionTypes.contains(DataType::Float16) && built.allowsChannelsLast &&
      !session_.settings.prefersChannelsLast)
    offer("convolutions with their channels last", "prefer_nhwc", "1");
  return offers;
}

std::optional<Arena> OrtRuntime::loadedArena(int64_t capacity, size_t weightOrder) const {
  Arena empty(effectiveArena(session_.settings), capacity);
  const OrtProgram& built = model_->built;
  if (orders_.empty()) {
    if (session_.settings.cuda) return reserveWeights(built.untouchedWeights, std::move(empty), built.repackedWeights);
    // The CPU provider maps or keeps the weights where they are, so they do not count towards the limit.
    return empty.growDirectTo(program().weightBytes()) ? std::optional(empty) : std::nullopt;
  }
  const WeightOrder& order = orders_[weightOrder];
  if (!order.loaded || order.loaded->heldBytes() > capacity)
    return loadWeights(built.untouchedWeights, order.seed, std::move(empty), built.repackedWeights);
  Arena arena = *order.loaded;
  arena.setCapacity(capacity);
  return arena;
}

/// The driver gives whole pages to each allocation of more than half a page.
int64_t OrtRuntime::weightPageRounding() const {
  if (!session_.settings.weightsOutsideArena && session_.settings.arena.strategy == ExtendStrategy::NextPowerOfTwo)
    return 0;
  int64_t lost = 0;
  for (const int64_t bytes : model_->built.program.weights)
    if (bytes > kDriverPageBytes / 2) lost += roundUp(bytes, kDriverPageBytes) - bytes;
  return lost;
}

}  // namespace memplan
