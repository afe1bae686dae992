#pragma once

#include <memory>

#include "core/program.h"
#include "cost_models/fit.h"
#include "job/runtime_options.h"

namespace memplan {

/// The allocator of one process that has loaded the model. It carries its history from run to run.
class Process {
 public:
  virtual ~Process() = default;
  virtual RunOutcome run(const SizedRun& run) = 0;
  virtual std::unique_ptr<Process> clone() const = 0;
  /// The size of each allocation that it now holds from the driver. Empty where the model knows only their sum.
  virtual std::vector<int64_t> driverBlocks() const { return {}; }
};

struct ProcessSetup {
  int64_t capacity = kInfinity;  ///< What the driver can give: the budget less the overhead.
  size_t variant = 0;            ///< An index into RuntimeFacts::variants.
  int64_t regionBytes = 0;       ///< Taken and returned once before the first run, to pre-size the arena.
};

/// Memory that the allocator never sees. Always an estimate.
struct OverheadEstimate {
  int64_t contextBytes = 0;    ///< The CUDA context and libraries.
  int64_t workspaceBytes = 0;  ///< Scratch for TensorRT's tactics.
  int64_t processBytes = 0;    ///< The part of `contextBytes` that the models of one process share.
};

struct RuntimeFacts {
  std::string name;         ///< For a headline: "ONNX Runtime 1.30".
  std::string description;  ///< In full.
  std::optional<RuntimeVersion> version;
  std::vector<std::string> caveats;  ///< How far to trust the figures, a sentence each.
  Settings settings;                 ///< Those in force that differ from the runtime's defaults.
  bool isEstimate = false;           ///< The program itself is a guess, so no figure is called proved or simulated.
  OverheadEstimate overhead;
  /// For the known error of the program: a verdict keeps this share of the reserved bytes beyond `certainBytes` free.
  double margin = 0;
  int64_t certainBytes = 0;
  Expr cacheBytes;                       ///< Of attention's keys and values, at their most.
  int64_t pagedBytes = 0;                ///< Managed memory that the driver moves to the host when the device is full.
  std::vector<std::string_view> phases;  ///< For each step, such as "backward pass". Empty where a run has one.
  /// The ways in which processes differ beyond the user's control, such as the order of the weights.
  std::vector<std::string> variants = {""};

  bool hasTunedSettings = false;
  bool canLimit = false;         ///< It takes RuntimeOptions::limitBytes.
  int64_t limitBytes = 0;        ///< The limit in force; 0 for none.
  int64_t bytesBesideLimit = 0;  ///< Reserved bytes that a limit does not count.
  bool presizesRegion = false;   ///< It expects ProcessSetup::regionBytes.
  /// An arena that several models share holds this many times the sum of runs that overlap. 0: it cannot share one.
  int64_t sharedArenaFactor = 0;

  bool usesGpu() const { return overhead.contextBytes > 0; }
};

/// Another way to run the model, which may need less memory.
struct Alternative {
  std::string summary;  ///< For reports: "activation checkpointing".
  RuntimeOptions options;
};

/// One model, loaded by one runtime for one card, under one set of options. It refers to no Graph once built.
class Runtime {
 public:
  virtual ~Runtime() = default;

  const RuntimeOptions& options() const { return options_; }
  const RuntimeFacts& facts() const { return facts_; }
  bool canTune() const { return facts_.hasTunedSettings && !options_.tuned; }
  const AllocationProgram& program() const { return sizer().program(); }

  virtual const ProgramSizer& sizer() const = 0;
  virtual Fit fit(const FitQuestion& question) const = 0;
  /// If the weights or the region do not fit, every run of the process fails. It must not outlive the Runtime.
  virtual std::unique_ptr<Process> start(const ProcessSetup& setup) const = 0;
  /// Far quicker than loading again. Only `tuned` and `limitBytes` may differ, and only as the facts allow.
  virtual std::unique_ptr<Runtime> reconfigured(const RuntimeOptions& /*options*/) const { return nullptr; }
  /// The changes to the job that apply to this model, whose graph it was loaded from.
  virtual std::vector<Alternative> alternatives(const Graph& /*graph*/, const Point& /*heaviest*/) const { return {}; }

 protected:
  explicit Runtime(RuntimeOptions options) : options_(std::move(options)) {}

  RuntimeOptions options_;
  RuntimeFacts facts_;
};

/// `capability` is the card's, or 0 for the worst of the common cards.
/// Throws BadInput for an unknown version or setting, and Undecided for a size without a bound.
std::unique_ptr<Runtime> loadRuntime(const Graph& graph, const RuntimeOptions& options, int capability = 0);
/// Other runtimes that could take the model, with `summary` as the end of "run it ...".
std::vector<Alternative> otherRuntimesFor(const RuntimeOptions& options);

/// Where the outputs of earlier batches pile up: the first batch of this shape, counted from 1, that fails.
std::optional<int64_t> findFatalBatch(const Graph& graph, RuntimeOptions options, int capability, const Point& shape,
                                      int64_t capacity);
/// For a message: which runtimes can share an arena.
constexpr std::string_view kSharedArenaRemedy = R"(give all its models tuned = true, or runtime = "tensorrt")";

/// Runs `shapes` in a new process, up to the first that fails.
RunOrder replayOrder(const Runtime& runtime, const ProcessSetup& setup, std::vector<Point> shapes);

}  // namespace memplan
