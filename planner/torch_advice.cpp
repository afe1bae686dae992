#include "planner/torch_advice.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/module.h"

namespace memplan {
namespace {

struct JobChange {
  std::string change;
  std::string flags;
  TorchJob job;
};

const Tensor* largestOf(const Graph& graph, llvm::ArrayRef<TensorId> ids, const Point& point) {
  const Tensor* largest = nullptr;
  for (const TensorId id : ids)
    if (largest == nullptr || evaluate(graph.tensors[id].bytes(), point) > evaluate(largest->bytes(), point))
      largest = &graph.tensors[id];
  return largest;
}

/// A parameter so large that freezing it is worth a plan; or empty.
std::string parameterToFreeze(const Graph& graph, const Plan& plan) {
  for (const std::string& flags : tracedChanges(graph))
    if (flags.starts_with(kFreezeFlag)) return flags.substr(kFreezeFlag.size());
  const Tensor* largest = largestOf(graph, graph.main.weights, plan.live.witness);
  return largest != nullptr && 4 * evaluate(largest->bytes(), plan.live.witness) > plan.weightBytes() ? largest->name
                                                                                                      : "";
}

std::vector<JobChange> changesThatApply(const Graph& graph, const TorchJob& job, const Plan& plan, bool isConverted) {
  std::vector<JobChange> changes;
  TorchJob unused;
  const auto add = [&](bool applies, std::string change, std::string flags) -> TorchJob& {
    return applies ? changes.emplace_back(JobChange{std::move(change), std::move(flags), job}).job : unused;
  };
  const auto hasDoubles =
      llvm::is_contained(tracedChanges(graph), "--precision fp32") ||
      llvm::any_of(graph.main.weights, [&](TensorId id) { return graph.tensors[id].type == DataType::Float64; });
  add(hasDoubles && !job.doublesAsFloats, "float32 in place of float64", "--precision fp32").doublesAsFloats = true;
  add(!job.autocast && !isConverted, "autocast", "--precision amp").autocast = true;
  add(!job.fusedAttention, "scaled_dot_product_attention", "--attention fused").fusedAttention = true;
  if (job.train) {
    add(!job.checkpoints, "activation checkpointing", "--checkpointing").checkpoints = true;
    add(!job.fusedOptimizer, "the fused optimizer", "--fused-optimizer").fusedOptimizer = true;
    add(job.optimizer != "sgd", "plain SGD", "--optimizer sgd").optimizer = "sgd";
    TorchJob& sparse =
        add(!job.sparseEmbeddings, "sparse embedding gradients",
            job.optimizer == "sgd" || job.optimizer == "adagrad" ? "--sparse-embeddings"
                                                                 : "--sparse-embeddings --optimizer sparseadam");
    sparse.sparseEmbeddings = true;
    if (job.optimizer != "sgd" && job.optimizer != "adagrad")
      sparse.optimizer = "sparseadam", sparse.fusedOptimizer = false;
    const std::string largest = parameterToFreeze(graph, plan);
    add(!largest.empty(), "freezing " + largest, "--freeze " + shellWord(largest)).frozen.push_back(largest);
    add(job.sharding == TorchJob::Sharding::Ddp, "FSDP in place of DDP", fmt::format("--fsdp {}", job.ranks)).sharding =
        TorchJob::Sharding::Fsdp;
  }
  if (job.keptBatches > 0) {
    constexpr int64_t kStepsBetweenMoves = 16;
    add(true, "keeping no outputs (batch_eval_metrics=True)", "--keep-outputs 0").keptBatches = 0;
    add(job.keptBatches >= kStepsBetweenMoves,
        fmt::format("moving them to the host (eval_accumulation_steps={})", kStepsBetweenMoves),
        fmt::format("--keep-outputs {}", kStepsBetweenMoves - 1))
        .keptBatches = kStepsBetweenMoves - 1;
    add(job.concatenates, "a list of outputs (eval_do_concat_batches=False)", "no --concat-outputs").concatenates =
        false;
    if (const Tensor* largest = largestOf(graph, graph.main.outputs, plan.live.witness); graph.main.outputs.size() > 1)
      add(true, "dropping " + largest->name, "--drop-output " + shellWord(largest->name))
          .droppedOutputs.push_back(largest->name);
  }
  return changes;
}

std::optional<int64_t> findFatalBatch(const Graph& graph, const PlanRequest& request, const Plan& plan) {
  RuntimeOptions options = request.runtime;
  const int64_t capacity = *request.budget.bytes - request.budget.overheadFor(*plan.runtime).bytes;
  const auto survives = [&](int64_t kept) {
    auto job = std::make_shared<TorchJob>(*request.runtime.torch);
    job->keptBatches = kept;
    options.torch = job;
    try {
      const auto runtime = loadRuntime(graph, options);
      return !runtime->start({.capacity = std::max<int64_t>(capacity, 0)})
                  ->run(ProgramSizer(runtime->program()).at(plan.live.witness))
                  .oom;
    } catch (const Overflow&) {
      return false;
    }
  };
  constexpr int64_t kEndless = int64_t{1} << 24;
  int64_t surviving = -1;
  int64_t failing = kEndless;
  while (failing - surviving > 1) {
    const int64_t middle = (surviving + failing) / 2;
    (survives(middle) ? surviving : failing) = middle;
  }
  return failing < kEndless ? std::optional(failing + 1) : std::nullopt;
}

}  // namespace

TorchAdvice adviseOnTorch(const Graph& graph, const Domain& asked, const PlanRequest& request, const Plan& plan) {
  TorchAdvice advice;
  if (request.runtime.name != "torch" || !plan.runtime || plan.batchIsRejected) return advice;
  const TorchJob job = request.runtime.torch ? *request.runtime.torch : TorchJob();
  if (job.keptBatches > 0 && request.budget.bytes) advice.diesAtBatch = findFatalBatch(graph, request, plan);
  PlanRequest changed = request;
  changed.wantsAdvice = changed.wantsCertificate = false;
  changed.effort = Effort::Quick;
  changed.batch = asked.find(AxisRole::Batch) ? std::optional(plan.batch) : std::nullopt;
  for (JobChange& change : changesThatApply(graph, job, plan, request.runtime.precision.has_value())) {
    changed.runtime.torch = std::make_shared<TorchJob>(std::move(change.job));
    try {
      // Most changes can be ruled out by one shape, which is far quicker than a plan.
      const auto runtime = loadRuntime(graph, changed.runtime);
      if (ProgramSizer(runtime->program()).at(plan.live.witness).peakLiveBytes > plan.live.bytes - plan.live.bytes / 50)
        continue;
      const Plan other = makePlan(graph, asked, changed);
      advice.changes.push_back(
          {change.change, change.flags, other.live.bytes, other.verdict == Verdict::Fits, other.maxBatch});
    } catch (const BadInput&) {
      // It does not apply, as a fused form to an optimizer that has none.
    }
  }
  llvm::stable_sort(advice.changes,
                    [](const PlannedChange& a, const PlannedChange& b) { return a.liveBytes < b.liveBytes; });
  return advice;
}

}  // namespace memplan
