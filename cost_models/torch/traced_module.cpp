// The Python package writes a trace as an ONNX file, so that its sizes are formulas like any others.
// docs/architecture.md gives the operators.
#include <llvm/ADT/STLExtras.h>

#include <map>

#include "core/error.h"
#include "cost_models/torch/module.h"
#include "cost_models/torch/traced_cudnn_call.h"

namespace memplan {
namespace {

bool isTraceNode(const Node& node) { return node.domain == "ai.memplan"; }

std::string traceText(const Node& node, std::string_view name) {
  const Attribute* attribute = node.attribute(name);
  return attribute != nullptr ? attribute->text : "";
}

bool isChange(const Node& node) { return isTraceNode(node) && node.op == "Change"; }

TracedChange changeOf(const Node& node) {
  const auto isSet = [&](std::string_view name) { return node.integerAttribute(name, 0) != 0; };
  return {isSet("autocast"),    isSet("doubles_as_floats"), isSet("fused_attention"),
          isSet("checkpoints"), isSet("sparse_embeddings"), traceText(node, "frozen")};
}

/// The first trace in the file is of the job as it is, and each further one follows a Change node.
llvm::ArrayRef<Node> traceOf(const Graph& graph, const TorchJob& job) {
  // SparseAdam implies sparse embeddings, so the first trace may have them already.
  const bool lacksSparse = llvm::is_contained(tracedChanges(graph), TracedChange{.sparseEmbeddings = true});
  const TracedChange wanted{job.autocast,
                            job.doublesAsFloats,
                            job.fusedAttention,
                            job.checkpoints,
                            job.sparseEmbeddings && lacksSparse,
                            job.frozen.empty() ? "" : job.frozen.front()};
  const llvm::ArrayRef<Node> nodes = graph.main.nodes;
  if (wanted == TracedChange()) return nodes.take_until(isChange);
  const auto rest = nodes.drop_until([&](const Node& node) { return isChange(node) && changeOf(node) == wanted; });
  if (rest.empty() || job.frozen.size() > 1)
    throw BadInput(
        "a trace has the precision, attention, checkpoints and gradients that it was made with; trace the module "
        "again");
  return rest.drop_front().take_until(isChange);
}

class TracedModule final : public TorchModule {
 public:
  TracedModule(const Graph& graph, const TorchJob& job, RunBuilder& builder)
      : graph_(graph), nodes_(traceOf(graph, job)), builder_(builder) {
    const auto isBackward = [](const Node& node) { return isTraceNode(node) && node.op == "Backward"; };
    backwardStart_ = llvm::find_if(nodes_, isBackward) - nodes_.begin();
    if (job.train != (backwardStart_ < nodes_.size()))
      throw BadInput(job.train ? "--train: this trace has no backward pass; trace the module with train=True"
                               : "this trace is of a training step; add --train");
    for (const Node& node : nodes_) {
      if (!isTraceNode(node)) continue;
      if (node.op == "Caveat") caveats_.push_back(traceText(node, "text"));
      if (node.op != "Parameter") continue;
      const int64_t bytes = node.integerAttribute("bytes", -1);
      if (bytes < 0 || bytes > (int64_t{1} << 44))
        throw BadInput("the trace has a parameter of no real size; trace the module again");
      parameters_.push_back({traceText(node, "name"), bytes, node.integerAttribute("trainable", 0) != 0,
                             node.integerAttribute("sparse", 0) != 0});
    }
  }

  const std::vector<Parameter>& parameters() const override { return parameters_; }

  std::vector<Output> forward() override {
    replay(0, backwardStart_, TorchPhase::Forward, [](size_t, const RunBuilder::Storage&) {});
    return std::move(outputs_);
  }
  void backward(OnGradient onGradient) override {
    replay(backwardStart_, nodes_.size(), TorchPhase::Backward, onGradient);
  }

  double margin() const override { return caveats_.empty() ? 0.10 : 0.20; }
  std::vector<std::string> caveats() const override { return caveats_; }

 private:
  void replay(size_t first, size_t end, TorchPhase phase, OnGradient onGradient) {
    for (const Node& node : nodes_.slice(first, end - first)) {
      if (!isTraceNode(node)) continue;
      if (node.op == "Allocate") {
        const std::string op = traceText(node, "op");
        const Tensor& tensor = graph_.tensors[node.outputs.front()];
        builder_.beginStep(phase, traceText(node, "module"), op);
        alive_[node.outputs.front()] = builder_.allocate({tensor.bytes(), Buffer::Kind::Activation, tensor.name});
        if (op.ends_with("mm")) builder_.useBlas();
      } else if (node.op == "CudnnCall") {
        replayCudnnCall(graph_, node, builder_);
      } else if (node.op == "Release") {
        alive_.erase(node.input(0));
      } else if (node.op == "Output") {
        outputs_.push_back({traceText(node, "name"), storageOf(node)->bytes, storageOf(node)});
      } else if (node.op == "Gradient") {
        const auto parameter = static_cast<size_t>(node.integerAttribute("parameter", -1));
        if (parameter >= parameters_.size())
          throw BadInput("the trace has a gradient of no parameter; trace the module again");
        onGradient(parameter, storageOf(node));
      }
    }
  }

  RunBuilder::Storage storageOf(const Node& node) const {
    const auto found = alive_.find(node.input(0));
    if (found == alive_.end()) throw BadInput("the trace uses a buffer after its release; trace the module again");
    return found->second;
  }

  const Graph& graph_;
  llvm::ArrayRef<Node> nodes_;
  RunBuilder& builder_;
  size_t backwardStart_ = 0;
  std::vector<Parameter> parameters_;
  std::vector<std::string> caveats_;
  std::vector<Output> outputs_;
  std::map<TensorId, RunBuilder::Storage> alive_;
};

}  // namespace

bool isTrace(const Graph& graph) { return llvm::any_of(graph.main.nodes, isTraceNode); }

std::vector<TracedChange> tracedChanges(const Graph& graph) {
  std::vector<TracedChange> changes;
  for (const Node& node : graph.main.nodes)
    if (isChange(node)) changes.push_back(changeOf(node));
  return changes;
}

std::unique_ptr<TorchModule> moduleOfTrace(const Graph& graph, const TorchJob& job, RunBuilder& builder) {
  return std::make_unique<TracedModule>(graph, job, builder);
}

}  // namespace memplan
