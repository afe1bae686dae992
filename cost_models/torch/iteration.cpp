#include <fmt/core.h>

#include <map>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/module.h"
#include "cost_models/torch/optimizers.h"

namespace memplan {
namespace {

class IterationWriter {
 public:
  IterationWriter(TorchModule& module, const TorchJob& job, RunBuilder& builder)
      : module_(module),
        job_(job),
        builder_(builder),
        parameters_(module.parameters()),
        gradients_(parameters_.size()) {}

  void write() {
    builder_.beginStep(TorchPhase::Forward, "(start)", "");
    for (const Parameter& parameter : parameters_) builder_.addWeight(shareOf(parameter));
    if (job_.sharding != TorchJob::Sharding::None) allocateForRanks();
    for (bool isFirst = true; isFirst || module_.startNextWay(); isFirst = false) iterate(isFirst);
  }

 private:
  using Storage = RunBuilder::Storage;

  /// The ways through a module's code follow each other, as iterations do.
  void iterate(bool isFirst) {
    if (job_.gathersOutputs) outputs_.clear();
    outputs_ = module_.forward();
    if (isFirst && job_.keptBatches > 0) keepEarlierOutputs();
    // In `out = model(x)`, the call's result takes the place of the one before.
    if (!job_.gathersOutputs) earlier_.clear();
    if (job_.keptBatches == 0) outputs_.clear();
    if (job_.train) {
      module_.backward([&](size_t parameter, Storage gradient) { takeGradient(parameter, std::move(gradient)); });
      step();
    }
    if (job_.concatenates && job_.keptBatches > 0) concatenateOutputs();
  }

  bool isSharded() const { return job_.sharding == TorchJob::Sharding::Fsdp; }
  int64_t shareOf(int64_t bytes) const { return isSharded() ? roundUp(bytes, job_.ranks) / job_.ranks : bytes; }
  int64_t shareOf(const Parameter& parameter) const { return shareOf(parameter.bytes); }

  void keepEarlierOutputs() {
    for (const std::string& glob : job_.droppedOutputs) {
      if (std::ranges::none_of(outputs_, [&](const auto& output) { return matchesAnyGlob({glob}, output.name); }))
        throw BadInput(fmt::format("--drop-output: {} matches no output; see memplan shapes", quote(glob)));
    }
    std::set<Storage> counted;
    for (const TorchModule::Output& output : outputs_) {
      // A list keeps all that a view refers to, once.
      const bool isWhole = !job_.concatenates && output.storage;
      if (matchesAnyGlob(job_.droppedOutputs, output.name) || (isWhole && !counted.insert(output.storage).second))
        continue;
      const std::string batches =
          job_.keptBatches == 1 ? "the batch before" : fmt::format("{} earlier batches", job_.keptBatches);
      earlier_.push_back(
          builder_.allocateFromEarlier({(isWhole ? output.storage->bytes : output.bytes) * job_.keptBatches,
                                        Buffer::Kind::Output, fmt::format("{} of {}", output.name, batches)}));
    }
  }

  void concatenateOutputs() {
    builder_.beginStep(TorchPhase::Gathering, "(keeping the outputs)", "cat");
    std::vector<Storage> totals;
    for (const TorchModule::Output& output : outputs_)
      if (!matchesAnyGlob(job_.droppedOutputs, output.name))
        totals.push_back(
            builder_.scratch(output.bytes * (job_.keptBatches + 1), "the concatenation of " + output.name));
  }

  void allocateForRanks() {
    std::map<std::string_view, int64_t> units;
    int64_t trainable = 0;
    for (const Parameter& parameter : parameters_) {
      units[repeatedLayerOf(parameter.name)] += parameter.bytes;
      trainable += parameter.trainable && !parameter.sparse ? parameter.bytes : 0;
    }
    if (!isSharded()) return builder_.allocateLasting(trainable, "DDP's gradient buckets", Buffer::Kind::Gradient);
    // Each repeated layer is a unit. The rest is the root's, which stays gathered with its gradients.
    const int64_t root = units[""];
    int64_t largest = 0;
    for (const auto& [name, bytes] : units) largest = std::max(largest, name.empty() ? 0 : bytes);
    builder_.allocateLasting(2 * root + std::max(largest * 7 / 2, root), "FSDP's gathered units");
  }

  /// Each piece of a trace hands over its own, of no bytes where the piece does not apply.
  void takeGradient(size_t index, Storage gradient) {
    const Parameter& parameter = parameters_[index];
    const bool isFirst = trained_.insert(index).second;
    if (parameter.sparse || !(job_.accumulates || isSharded())) {
      gradients_[index].push_back(std::move(gradient));
    } else if (isFirst && job_.accumulates) {
      builder_.allocateLasting(shareOf(parameter), "gradient of " + parameter.name, Buffer::Kind::Gradient);
    } else if (!job_.accumulates && gradients_[index].empty()) {
      gradients_[index].push_back(builder_.scratch(shareOf(parameter), "gradient of " + parameter.name));
    }
    if (!gradients_[index].empty()) builder_.classify(gradients_[index].back(), Buffer::Kind::Gradient);
  }

  void makeState(const OptimizerCost& optimizer, const Parameter& parameter) {
    for (const int64_t bytes : optimizer.stateOf(parameter)) {
      optimizer.pages(parameter) ? builder_.addPaged(shareOf(bytes))
                                 : builder_.allocateLasting(shareOf(bytes), "optimizer state of " + parameter.name,
                                                            Buffer::Kind::OptimizerState);
    }
  }

  void step() {
    const OptimizerCost& optimizer = findOptimizer(job_.optimizer);
    if (job_.fusedOptimizer && !optimizer.canFuse)
      throw BadInput(fmt::format("--fused-optimizer: {} has no fused form; drop the flag", optimizer.name));
    if (trained_.empty()) throw BadInput("--train: no parameter gets a gradient; freeze less, or drop the flag");
    builder_.beginStep(TorchPhase::Optimizer, "optimizer.step()", std::string(optimizer.name));
    for (const size_t index : trained_)
      if (withState_.insert(index).second) makeState(optimizer, parameters_[index]);
    std::vector<Storage> temporaries;
    for (const size_t index : trained_) {
      const Parameter& parameter = parameters_[index];
      if (parameter.sparse && optimizer.sparseTemporaries == 0) {
        throw BadInput(fmt::format("--optimizer {} refuses the sparse gradient of {}; use sparseadam, adagrad or sgd",
                                   optimizer.name, quote(parameter.name)));
      }
      const int copies = parameter.sparse      ? optimizer.sparseTemporaries
                         : job_.fusedOptimizer ? 0
                                               : optimizer.temporaries;
      const std::string name = "the step's temporary for " + parameter.name;
      Expr sparseBytes = 0;
      for (const Storage& gradient : gradients_[index]) sparseBytes = maximum(sparseBytes, gradient->bytes);
      for (int copy = 0; copy < copies; ++copy)
        temporaries.push_back(builder_.scratch(parameter.sparse ? sparseBytes : shareOf(parameter), name));
      std::vector<Storage> own;
      for (const int64_t bytes : optimizer.ownTemporariesOf(parameter))
        own.push_back(builder_.scratch(shareOf(bytes), name));
    }
    temporaries.clear();
    for (std::vector<Storage>& gradients : gradients_) gradients.clear();
  }

  TorchModule& module_;
  const TorchJob& job_;
  RunBuilder& builder_;
  const std::vector<Parameter>& parameters_;
  std::vector<std::vector<Storage>> gradients_;
  std::set<size_t> trained_;
  std::set<size_t> withState_;
  std::vector<Storage> earlier_;
  std::vector<TorchModule::Output> outputs_;
};

}  // namespace

void writeIteration(TorchModule& module, const TorchJob& job, RunBuilder& builder) {
  IterationWriter(module, job, builder).write();
}

}  // namespace memplan
