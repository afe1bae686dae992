#include "cost_models/torch/job_changes.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cost_models/torch/module.h"

namespace memplan {
namespace {

const Tensor* largestOf(const Graph& graph, llvm::ArrayRef<TensorId> ids, const Point& point) {
  const Tensor* largest = nullptr;
  for (const TensorId id : ids)
    if (largest == nullptr || evaluate(graph.tensors[id].bytes(), point) > evaluate(largest->bytes(), point))
      largest = &graph.tensors[id];
  return largest;
}

/// The changes to the module itself that an export can be planned under. A trace lists its own.
std::vector<TracedChange> changesToExport(const Graph& graph, const RuntimeOptions& options, const Point& heaviest) {
  // Freezing a parameter is worth a plan where it is over one part in this many of the weights.
  constexpr int64_t kShareWorthFreezing = 4;
  const TorchJob& job = options.torch;
  std::vector<TracedChange> changes;
  const auto isDouble = [&](TensorId id) { return graph.tensors[id].type == DataType::Float64; };
  if (!job.doublesAsFloats && llvm::any_of(graph.main.weights, isDouble)) changes.push_back({.doublesAsFloats = true});
  if (!job.autocast && !options.precision) changes.push_back({.autocast = true});
  if (!job.fusedAttention) changes.push_back({.fusedAttention = true});
  if (!job.train) return changes;
  if (!job.checkpoints) changes.push_back({.checkpoints = true});
  if (!job.sparseEmbeddings) changes.push_back({.sparseEmbeddings = true});
  int64_t weightBytes = 0;
  for (const TensorId id : graph.main.weights) weightBytes += evaluate(graph.tensors[id].bytes(), heaviest);
  const Tensor* largest = largestOf(graph, graph.main.weights, heaviest);
  if (largest != nullptr && evaluate(largest->bytes(), heaviest) > weightBytes / kShareWorthFreezing)
    changes.push_back({.frozen = largest->name});
  return changes;
}

class JobChanges {
 public:
  explicit JobChanges(const RuntimeOptions& options) : options_(options), job_(options.torch) {}

  void addToModule(const TracedChange& change) {
    if (change.doublesAsFloats) add("float32 in place of float64").doublesAsFloats = true;
    if (change.autocast) add("autocast").autocast = true;
    if (change.fusedAttention) add("scaled_dot_product_attention").fusedAttention = true;
    if (change.checkpoints) add("activation checkpointing").checkpoints = true;
    if (!change.frozen.empty()) add("freezing " + change.frozen).frozen.push_back(change.frozen);
    if (!change.sparseEmbeddings) return;
    TorchJob& sparse = add("sparse embedding gradients");
    sparse.sparseEmbeddings = true;
    if (job_.optimizer != "sgd" && job_.optimizer != "adagrad")
      sparse.optimizer = "sparseadam", sparse.fusedOptimizer = false;
  }

  void addToTraining() {
    if (!job_.fusedOptimizer) add("the fused optimizer").fusedOptimizer = true;
    if (job_.optimizer != "sgd") add("plain SGD").optimizer = "sgd";
    if (job_.sharding == TorchJob::Sharding::Ddp) add("FSDP in place of DDP").sharding = TorchJob::Sharding::Fsdp;
  }

  void addToKeptOutputs(const Tensor* droppable) {
    constexpr int64_t kStepsBetweenMoves = 16;
    add("keeping no outputs (batch_eval_metrics=True)").keptBatches = 0;
    if (job_.keptBatches >= kStepsBetweenMoves)
      add(fmt::format("moving them to the host (eval_accumulation_steps={})", kStepsBetweenMoves)).keptBatches =
          kStepsBetweenMoves - 1;
    if (job_.concatenates) add("a list of outputs (eval_do_concat_batches=False)").concatenates = false;
    if (droppable != nullptr) add("dropping " + droppable->name).droppedOutputs.push_back(droppable->name);
  }

  std::vector<Alternative> found;

 private:
  TorchJob& add(std::string summary) {
    return found.emplace_back(Alternative{std::move(summary), options_}).options.torch;
  }

  const RuntimeOptions& options_;
  const TorchJob& job_;
};

}  // namespace

std::vector<Alternative> changesToTorchJob(const Graph& graph, const RuntimeOptions& options, const Point& heaviest) {
  JobChanges changes(options);
  for (const TracedChange& change : isTrace(graph) ? tracedChanges(graph) : changesToExport(graph, options, heaviest))
    changes.addToModule(change);
  if (options.torch.train) changes.addToTraining();
  if (options.torch.keptBatches > 0)
    changes.addToKeptOutputs(graph.main.outputs.size() > 1 ? largestOf(graph, graph.main.outputs, heaviest) : nullptr);
  return std::move(changes.found);
}

}  // namespace memplan
