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

/// An export does not say which of its weights train or are tables, so any may.
std::vector<TracedParameter> parametersOfExport(const Graph& graph, const Point& point) {
  std::vector<TracedParameter> parameters;
  for (const TensorId id : graph.main.weights) {
    const Tensor& tensor = graph.tensors[id];
    parameters.push_back({tensor.name, tensor.type, {}, evaluate(tensor.bytes(), point), true, true});
  }
  return parameters;
}

/// Whether the parameters that pass `test` are a large part of all, so that a change to them is worth a plan.
template <typename Test>
bool weighEnough(llvm::ArrayRef<TracedParameter> parameters, Test test) {
  constexpr int64_t kLeastShare = 4;
  int64_t passing = 0;
  int64_t all = 0;
  for (const TracedParameter& parameter : parameters)
    all += parameter.bytes, passing += test(parameter) ? parameter.bytes : 0;
  return passing > all / kLeastShare;
}

class JobChanges {
 public:
  explicit JobChanges(const RuntimeOptions& options) : options_(options), job_(options.torch) {}

  void addToModule(llvm::ArrayRef<TracedParameter> parameters, bool mayFuse) {
    const auto areOf = [&](DataType type) {
      return weighEnough(parameters, [&](const TracedParameter& p) { return p.type == type; });
    };
    if (!job_.doublesAsFloats && areOf(DataType::Float64)) add("float32 in place of float64").doublesAsFloats = true;
    if (!job_.autocast && !options_.precision && (areOf(DataType::Float32) || areOf(DataType::Float64)))
      add("autocast").autocast = true;
    if (mayFuse) add("scaled_dot_product_attention").attention = TorchJob::Attention::Fused;
    if (!job_.train) return;
    if (!job_.checkpoints) add("activation checkpointing").checkpoints = true;
    const auto isDenseTable = [](const TracedParameter& p) { return p.isTable && p.trainable && !p.sparse; };
    if (!job_.sparseEmbeddings && weighEnough(parameters, isDenseTable)) {
      TorchJob& sparse = add("sparse embedding gradients");
      sparse.sparseEmbeddings = true;
      if (job_.optimizer != "sgd" && job_.optimizer != "adagrad")
        sparse.optimizer = "sparseadam", sparse.fusedOptimizer = false;
    }
    const auto* largest =
        std::ranges::max_element(parameters, {}, [](const auto& p) { return p.trainable ? p.bytes : 0; });
    if (weighEnough(parameters, [&](const TracedParameter& p) { return &p == largest && p.trainable; }))
      add("freezing " + largest->name).frozen.push_back(largest->name);
  }

  void addToLanguageModel(llvm::ArrayRef<TracedParameter> parameters) {
    constexpr int64_t kCommonRank = 16;
    const bool isFullTraining = job_.train && job_.loraRank == 0;
    if (isFullTraining) add("LoRA").loraRank = kCommonRank;
    if (!weighEnough(parameters, [](const TracedParameter& p) { return p.type == DataType::UInt8; }) ||
        job_.quantization == "int8") {
      TorchJob& quantized = add(isFullTraining ? "LoRA on 4-bit weights" : "4-bit weights");
      quantized.quantization = "nf4";
      if (isFullTraining) quantized.loraRank = kCommonRank;
    }
    if (isFullTraining && job_.optimizer == "adamw") {
      TorchJob& eightBit = add("8-bit AdamW");
      eightBit.optimizer = "adamw-8bit", eightBit.fusedOptimizer = false;
    }
  }

  void addToTraining() {
    if (!job_.fusedOptimizer) add("the fused optimizer").fusedOptimizer = true;
    if (job_.optimizer != "sgd") add("plain SGD").optimizer = "sgd";
    if (job_.sharding == TorchJob::Sharding::Ddp) add("FSDP in place of DDP").sharding = TorchJob::Sharding::Fsdp;
  }

  void addToKeptOutputs(const Tensor* droppable) {
    constexpr int64_t kStepsBetweenMoves = 16;
    add(job_.gathersOutputs ? "keeping no outputs (batch_eval_metrics=True)" : "deleting each step's outputs after use")
        .keptBatches = 0;
    if (!job_.gathersOutputs) return;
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

std::vector<Alternative> changesToTorchJob(const Graph& graph, const Trace* trace, const RuntimeOptions& options,
                                           const Point& heaviest) {
  JobChanges changes(options);
  if (trace == nullptr) {
    changes.addToModule(parametersOfExport(graph, heaviest), !options.torch.fusesAttention());
  } else {
    changes.addToModule(trace->parameters, trace->job.mathAttention);
    if (graph.traced->source->outline().context > 0) changes.addToLanguageModel(trace->parameters);
  }
  if (options.torch.train) changes.addToTraining();
  if (options.torch.keptBatches > 0)
    changes.addToKeptOutputs(
        trace == nullptr && graph.main.outputs.size() > 1 ? largestOf(graph, graph.main.outputs, heaviest) : nullptr);
  return std::move(changes.found);
}

}  // namespace memplan
