#include <fmt/core.h>

#include <map>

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
    outputs_ = module_.forward();
    if (job_.train) {
      module_.backward([&](size_t parameter, Storage gradient) { takeGradient(parameter, std::move(gradient)); });
      step();
    }
  }

  std::vector<TorchModule::Output>& outputs() { return outputs_; }

 private:
  using Storage = RunBuilder::Storage;

  bool isSharded() const { return job_.sharding == TorchJob::Sharding::Fsdp; }
  int64_t shareOf(const Parameter& parameter) const {
    return isSharded() ? roundUp(parameter.bytes, job_.ranks) / job_.ranks : parameter.bytes;
  }

  void allocateForRanks() {
    std::map<std::string_view, int64_t> units;
    int64_t trainable = 0;
    for (const Parameter& parameter : parameters_) {
      units[repeatedLayerOf(parameter.name)] += parameter.bytes;
      trainable += parameter.trainable && !parameter.sparse ? parameter.bytes : 0;
    }
    if (!isSharded()) return builder_.allocateLasting(trainable, "DDP's gradient buckets");
    // Each repeated layer is a unit. The rest is the root's, which stays gathered with its gradients.
    const int64_t root = units[""];
    int64_t largest = 0;
    for (const auto& [name, bytes] : units) largest = std::max(largest, name.empty() ? 0 : bytes);
    builder_.allocateLasting(2 * root + std::max(largest * 7 / 2, root), "FSDP's gathered units");
  }

  void takeGradient(size_t index, Storage gradient) {
    const Parameter& parameter = parameters_[index];
    if (parameter.sparse || !(job_.accumulates || isSharded())) {
      gradients_[index] = std::move(gradient);
    } else if (job_.accumulates) {
      builder_.allocateLasting(shareOf(parameter), "gradient of " + parameter.name);
    } else {
      gradients_[index] = builder_.scratch(shareOf(parameter), "gradient of " + parameter.name);
    }
    trained_.push_back(index);
  }

  void step() {
    const OptimizerCost& optimizer = findOptimizer(job_.optimizer);
    if (job_.fusedOptimizer && !optimizer.canFuse)
      throw BadInput(fmt::format("--fused-optimizer: {} has no fused form; drop the flag", optimizer.name));
    if (trained_.empty()) throw BadInput("--train: no parameter gets a gradient; freeze less, or drop the flag");
    builder_.beginStep(TorchPhase::Optimizer, "optimizer.step()", std::string(optimizer.name));
    std::ranges::sort(trained_);
    for (const size_t index : trained_)
      for (int copy = 0; copy < optimizer.state; ++copy)
        builder_.allocateLasting(shareOf(parameters_[index]), "optimizer state of " + parameters_[index].name);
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
      for (int copy = 0; copy < copies; ++copy)
        temporaries.push_back(builder_.scratch(parameter.sparse ? gradients_[index]->bytes : shareOf(parameter),
                                               "the step's temporary for " + parameter.name));
    }
    temporaries.clear();
    gradients_.clear();
  }

  TorchModule& module_;
  const TorchJob& job_;
  RunBuilder& builder_;
  const std::vector<Parameter>& parameters_;
  std::vector<Storage> gradients_;
  std::vector<size_t> trained_;
  std::vector<TorchModule::Output> outputs_;
};

}  // namespace

void writeIteration(TorchModule& module, const TorchJob& job, RunBuilder& builder) {
  IterationWriter writer(module, job, builder);
  writer.write();
  if (job.keptBatches == 0) return;
  std::vector<TorchModule::Output>& outputs = writer.outputs();
  for (const std::string& glob : job.droppedOutputs) {
    if (std::ranges::none_of(outputs, [&](const auto& output) { return matchesAnyGlob({glob}, output.name); }))
      throw BadInput(fmt::format("--drop-output: {} matches no output; see memplan shapes", quote(glob)));
  }
  builder.beginStep(TorchPhase::Gathering, "(keeping the outputs)", job.concatenates ? "cat" : "");
  std::vector<RunBuilder::Storage> totals;
  for (const TorchModule::Output& output : outputs) {
    if (matchesAnyGlob(job.droppedOutputs, output.name)) continue;
    // A list keeps all that a view refers to.
    const Expr each = job.concatenates || !output.storage ? output.bytes : output.storage->bytes;
    builder.allocateFromEarlier({each * job.keptBatches, Buffer::Kind::Output,
                                 fmt::format("{} of {} earlier batches", output.name, job.keptBatches)});
    if (job.concatenates)
      totals.push_back(builder.scratch(each * (job.keptBatches + 1), "the concatenation of " + output.name));
  }
}

}  // namespace memplan
