#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/program.h"

namespace memplan {

/// Runtime options under the runtime's own names, as --set takes them.
using Settings = std::vector<std::pair<std::string, std::string>>;

struct TorchJob;

/// How the model is deployed.
struct RuntimeOptions {
  std::string name = "ort-cuda";
  std::string version;  ///< Empty: the worst of those modelled.
  Settings settings;
  bool tuned = false;                     ///< The recommended settings override `settings`.
  std::optional<DataType> precision;      ///< Plan the model as if its float32 tensors were converted to this.
  bool ioBinding = false;                 ///< Inputs and outputs stay on the device.
  int concurrency = 1;                    ///< Runs in flight at once on one loaded model.
  std::shared_ptr<const TorchJob> torch;  ///< Only for "torch". Null: plain inference.
};

struct RunOutcome {
  int64_t reservedBytes = 0;      ///< Held from the driver after the run, weights included.
  int64_t peakReservedBytes = 0;  ///< The most held during it; higher where the runtime gives memory back.
  bool oom = false;               ///< A request failed, and the run was abandoned.
  /// The step whose request failed or, without a failure, made the largest new reservation; and that request.
  /// Empty where nothing was reserved, or where the weights did not fit.
  std::optional<uint32_t> step;
  int64_t requestBytes = 0;
  /// The largest share that a request took of the most it could have had. Past 1 it fails. 0 where that is not
  /// modelled.
  double strain = 0;
};

/// The allocator of one process that has loaded the model. It carries its history from run to run.
class Process {
 public:
  virtual ~Process() = default;
  virtual RunOutcome run(const SizedRun& run) = 0;
  virtual std::unique_ptr<Process> clone() const = 0;
  /// The size of each allocation that it now holds from the driver. Empty where the model knows only their sum.
  virtual std::vector<int64_t> driverBlocks() const { return {}; }
  /// The sizes that decide how later runs fare, such as its free blocks; processes that agree in them are alike.
  /// Empty where the model does not tell.
  virtual std::vector<int64_t> condition() const { return {}; }
  /// The largest free block that only layouts can use.
  virtual int64_t largestDecayedBytes() const { return 0; }
};

struct ProcessSetup {
  int64_t capacity = kInfinity;  ///< What the driver can give: the budget less the overhead.
  size_t variant = 0;            ///< Below Runtime::variantCount().
  int64_t regionBytes = 0;       ///< Taken and returned once before the first run, to pre-size the arena.
};

/// Memory that the allocator never sees. Always an estimate.
struct OverheadEstimate {
  int64_t contextBytes = 0;    ///< The CUDA context and libraries.
  int64_t workspaceBytes = 0;  ///< cuDNN's convolution workspace.
  int64_t processBytes = 0;    ///< The part of `contextBytes` that the models of one process share.
};

/// One model, loaded by one runtime under one set of options. It refers to no Graph once built.
class Runtime {
 public:
  virtual ~Runtime() = default;

  /// For reports: "ONNX Runtime 1.30, CUDA provider".
  virtual std::string description() const = 0;
  /// What the user should know about how far to trust the figures, a sentence each.
  virtual std::vector<std::string> caveats() const { return {}; }
  /// Whether the program itself is a guess, so that no figure may be called proved or simulated.
  virtual bool isEstimate() const { return false; }
  /// The settings in force that differ from the runtime's defaults.
  virtual Settings settings() const { return {}; }
  virtual OverheadEstimate overhead() const { return {}; }
  bool usesGpu() const { return overhead().contextBytes > 0; }
  /// For the known error of the program: a verdict keeps this share of the reserved bytes beyond `certainBytes` free.
  virtual double margin() const { return 0; }
  virtual int64_t certainBytes() const { return program().weightBytes(); }
  /// "forward", "backward" or the like. Empty where a run has one phase.
  virtual std::string_view phaseOf(uint32_t /*step*/) const { return ""; }

  virtual const AllocationProgram& program() const = 0;

  /// Processes differ in ways that the user does not control, such as the order of weights or an unstated version.
  /// Variants sample those ways, the most telling first, so that a short search can stop early.
  virtual size_t variantCount() const { return 1; }
  /// Empty where there is one variant.
  virtual std::string describeVariant(size_t /*variant*/) const { return ""; }
  /// If the weights or the region do not fit, every run of the process fails. It must not outlive the Runtime.
  virtual std::unique_ptr<Process> start(const ProcessSetup& setup) const = 0;

  /// Whether what a run reserves depends on the runs before it.
  virtual bool hasHistory() const { return false; }
  /// Whether it gives back what it does not use before it fails, so that it needs less than it takes when it can.
  virtual bool releasesCache() const { return false; }
  /// Whether memory that has served a cached layout is lost to other requests for good. If any variant does, 0 does.
  virtual bool decays(size_t /*variant*/) const { return false; }
  /// The same model in only the variants that do not decay. Null unless there are both kinds.
  virtual std::unique_ptr<Runtime> withoutDecay() const { return nullptr; }
  bool decaysInSomeVersions() const { return decays(0) && variantCount() > 1 && !decays(1); }
  /// Where the runtime caches a memory layout by shape: its key. Shapes that collide share one layout.
  virtual std::optional<int64_t> layoutKey(const Point& /*point*/) const { return std::nullopt; }
  /// The size of the one block that such a layout takes; 0 where there is none.
  virtual int64_t layoutBytes(const SizedRun& /*run*/) const { return 0; }
  /// Whether it expects ProcessSetup::regionBytes, as under the tuned settings.
  virtual bool wantsRegion() const { return false; }
  /// The same model under the recommended settings. Null where there are none.
  virtual std::unique_ptr<Runtime> tuned() const { return nullptr; }
};

/// What to allow for kernels' work space: `most`, or less for a program whose buffers are all small at every shape.
int64_t workspaceAllowance(const AllocationProgram& program, int64_t most);

/// Throws BadInput for an unknown runtime, version or setting, and Undecided for a size without a bound.
std::unique_ptr<Runtime> loadRuntime(const Graph& graph, const RuntimeOptions& options);

}  // namespace memplan
