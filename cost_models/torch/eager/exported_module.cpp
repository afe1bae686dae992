#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/eager/forward_pass.h"

namespace memplan::eager {
namespace {

EagerGraph prepareGraph(const Graph& exported, const TorchJob& job) {
  EagerGraph graph = lowerToKernels(exported);
  if (job.train && graph.hasLoops)
    throw Undecided(
        "training keeps every pass of a loop, which an export does not show; plan the module itself from Python");
  restoreKernels(graph, job.fusesAttention());
  for (EagerTensor& tensor : graph.tensors)
    if (job.doublesAsFloats && tensor.type == DataType::Float64) tensor.type = DataType::Float32;
  return graph;
}

/// The first kernel of each checkpointed region, and then the end: the repeated layers, or else equal parts.
std::vector<size_t> findRegionStarts(const EagerGraph& graph) {
  std::vector<size_t> starts;
  std::string previous = "/";
  const auto span = static_cast<size_t>(2 * std::sqrt(graph.kernels.size())) + 1;
  for (size_t k = 0; k < graph.kernels.size(); ++k) {
    const std::string layer =
        graph.hasScopes ? std::string(repeatedLayerOf(join(graph.kernels[k].scope, "."))) : std::to_string(k / span);
    if (layer != previous) starts.push_back(k);
    previous = layer;
  }
  starts.push_back(graph.kernels.size());
  return starts;
}

class ExportedModule final : public TorchModule {
 public:
  ExportedModule(const Graph& exported, const TorchJob& job, RunBuilder& builder)
      : job_(job),
        builder_(builder),
        graph_(prepareGraph(exported, job)),
        pass_(graph_, job, builder),
        tape_(graph_.kernels.size()),
        gradients_(graph_.tensors.size()),
        parameterOf_(graph_.tensors.size()) {
    findParameters();
  }

  const std::vector<Parameter>& parameters() const override { return parameters_; }

  std::vector<Output> forward() override {
    for (const TensorId id : graph_.inputs) {
      const EagerTensor& input = graph_.tensors[id];
      pass_.values[id] = {builder_.allocate({input.bytesAs(input.type), Buffer::Kind::Input, input.name, input.shape}),
                          input.type, contiguousStrides(input.shape)};
    }
    const std::vector<size_t> starts =
        job_.checkpoints ? findRegionStarts(graph_) : std::vector<size_t>{0, graph_.kernels.size()};
    for (size_t r = 0; r + 1 < starts.size(); ++r) runRegion(starts[r], starts[r + 1]);
    pass_.dropWeightCache();
    std::vector<Output> outputs;
    for (const TensorId id : graph_.outputs) {
      const LiveTensor& value = pass_.values[id];
      if (!graph_.tensors[id].onHost)
        outputs.push_back({graph_.tensors[id].name, graph_.tensors[id].bytesAs(value.type), value.storage});
    }
    return outputs;
  }

  void backward(OnGradient onGradient) override {
    builder_.beginStep(TorchPhase::Backward, "(the loss)", "");
    for (const TensorId id : graph_.outputs) {
      if (!pass_.values[id].needsGradient) continue;
      // As for cross entropy: the log-probabilities and their gradient, and then that of the output.
      const Storage loss =
          builder_.scratch(2 * graph_.tensors[id].bytesAs(DataType::Float32), "the loss of " + graph_.tensors[id].name);
      gradients_[id] = allocateGradient(id, pass_.values[id].type);
    }
    for (size_t k = graph_.kernels.size(); k-- > 0;) {
      if (!regions_.empty() && regions_.back().end == k + 1) recompute();
      differentiate(k);
      for (const TensorId id : graph_.kernels[k].inputs)
        if (gradients_[id] && parameterOf_[id] && firstReader_[*parameterOf_[id]] == k)
          onGradient(*parameterOf_[id], std::exchange(gradients_[id], nullptr));
    }
  }

  double margin() const override { return lacksDropout() ? 0.6 : graph_.hasScopes && !job_.train ? 0.25 : 0.4; }

  std::vector<std::string> caveats() const override {
    std::vector<std::string> caveats = {
        "An export does not show what Python keeps alive; memplan.plan(module, inputs) traces it, and needs less "
        "margin."};
    if (lacksDropout())
      caveats.emplace_back("The export has no dropout, so the margin allows for it on the attention scores.");
    if (job_.fusesAttention() && !graph_.hasAttention) caveats.emplace_back("No attention was found to fuse.");
    for (const size_t index : doubles_)
      caveats.push_back(
          fmt::format("{} is float64, as from a NumPy array; float32 halves it, with its gradient and state.",
                      quote(parameters_[index].name)));
    return caveats;
  }

 private:
  using Storage = RunBuilder::Storage;
  struct Region {
    size_t first = 0;
    size_t end = 0;
    std::map<TensorId, LiveTensor> inputs;
  };

  bool lacksDropout() const {
    return job_.train && graph_.hasAttention && !job_.fusesAttention() &&
           llvm::none_of(graph_.kernels, [](const Kernel& k) { return k.op == "Dropout"; });
  }

  void findParameters() {
    for (size_t k = 0; k < graph_.kernels.size(); ++k) {
      const Kernel& kernel = graph_.kernels[k];
      for (const TensorId id : kernel.inputs) {
        if (!graph_.tensors[id].isWeight) continue;
        const bool looksUp = kernel.op == "Gather" && id == kernel.inputs[0] && kernel.inputs.size() == 2;
        if (!parameterOf_[id]) addParameter(id, k);
        parameters_[*parameterOf_[id]].sparse &= looksUp;
      }
    }
    for (const std::string& glob : job_.frozen) {
      if (llvm::any_of(parameters_, [&](const Parameter& p) { return matchesAnyGlob({glob}, p.name); })) continue;
      const auto largest = std::ranges::max_element(parameters_, {}, &Parameter::bytes);
      throw BadInput(fmt::format("--freeze: {} matches no parameter{}", quote(glob),
                                 parameters_.empty() ? "" : "; the largest is " + quote(largest->name)));
    }
  }

  void addParameter(TensorId id, size_t reader) {
    constexpr size_t kMostDoublesNamed = 2;
    const EagerTensor& tensor = graph_.tensors[id];
    // The exporter names the constants of a module's code after their nodes.
    const bool trains = job_.train && isFloating(tensor.type) && !tensor.name.starts_with('/') &&
                        !matchesAnyGlob(job_.frozen, tensor.name);
    parameterOf_[id] = parameters_.size();
    firstReader_.push_back(reader);
    parameters_.push_back({tensor.name, tensor.bytesAs(tensor.type).bounds().hi, trains, job_.sparseEmbeddings});
    for (const Expr length : tensor.shape) parameters_.back().shape.push_back(length.bounds().hi);
    pass_.values[id] = {nullptr, tensor.type, contiguousStrides(tensor.shape), trains};
    if (tensor.type == DataType::Float64 && parameters_.back().bytes > (1 << 20) && doubles_.size() < kMostDoublesNamed)
      doubles_.push_back(*parameterOf_[id]);
  }

  void runRegion(size_t first, size_t end) {
    const bool isRepeated =
        first < end && (!graph_.hasScopes || !repeatedLayerOf(join(graph_.kernels[first].scope, ".")).empty());
    const bool checkpoints = job_.checkpoints && isRepeated;
    if (checkpoints) {
      regions_.push_back({first, end});
      for (size_t k = first; k < end; ++k)
        for (const TensorId id : graph_.kernels[k].inputs)
          if (pass_.values[id].type != DataType::Undefined) regions_.back().inputs[id] = pass_.values[id];
    }
    for (size_t k = first; k < end; ++k) {
      tape_[k] = pass_.run(k, TorchPhase::Forward);
      if (checkpoints) tape_[k] = {};
    }
  }

  void recompute() {
    const Region region = std::move(regions_.back());
    regions_.pop_back();
    std::vector<LiveTensor> outer = std::exchange(pass_.values, std::vector<LiveTensor>(graph_.tensors.size()));
    for (const auto& [id, value] : region.inputs) pass_.values[id] = value;
    for (size_t k = region.first; k < region.end; ++k) tape_[k] = pass_.run(k, TorchPhase::Backward);
    pass_.dropWeightCache();
    pass_.values = std::move(outer);
  }

  Storage allocateGradient(TensorId id, DataType type) {
    const EagerTensor& tensor = graph_.tensors[id];
    return builder_.allocate(
        {tensor.bytesAs(type), Buffer::Kind::Activation, "gradient of " + tensor.name, tensor.shape});
  }

  Storage gradientOf(const Kernel& kernel, size_t slot, const TapeEntry::Operand& operand, const Storage& incoming) {
    const TensorId id = kernel.inputs[slot];
    const EagerTensor& tensor = graph_.tensors[id];
    if (parameterOf_[id] && parameters_[*parameterOf_[id]].sparse) {
      const Expr rows = graph_.tensors[kernel.outputs[0]].bytesAs(operand.type);
      return builder_.scratch(rows + graph_.tensors[kernel.inputs[1]].bytesAs(DataType::Int64),
                              "sparse gradient of " + tensor.name);
    }
    const bool isPart = kernel.op == "Concat" || incoming->bytes == tensor.bytesAs(operand.type);
    if (factsOf(kernel, graph_).passesGradient && isPart && !tensor.isWeight) return incoming;
    const Storage computed = allocateGradient(id, operand.computedAs);
    return operand.computedAs == operand.type ? computed : allocateGradient(id, operand.type);
  }

  void differentiate(size_t k) {
    const Kernel& kernel = graph_.kernels[k];
    builder_.beginStep(TorchPhase::Backward, kernel.name, kernel.op);
    const TapeEntry entry = std::move(tape_[k]);
    std::vector<Storage> incoming;
    for (const TensorId id : kernel.outputs)
      if (gradients_[id]) incoming.push_back(std::exchange(gradients_[id], nullptr));
    if (incoming.empty()) return;
    if (factsOf(kernel, graph_).usesBlas) builder_.useBlas();
    const int64_t temporaries = kernel.op == "Softmax" ? 1 : kernel.op == "FusedAttention" ? 4 : 0;
    const Storage scratch =
        temporaries > 0 ? builder_.scratch(incoming[0]->bytes * temporaries, kernel.name + ", temporaries") : nullptr;
    for (size_t slot = 0; slot < entry.operands.size(); ++slot) {
      if (!entry.operands[slot].needsGradient) continue;
      const TensorId id = kernel.inputs[slot];
      const Storage gradient = gradientOf(kernel, slot, entry.operands[slot], incoming[0]);
      if (entry.cudnnLayer && slot < 2) {
        builder_.useCudnn(*entry.cudnnLayer, slot == 0 ? CudnnPass::BackwardData : CudnnPass::BackwardWeights,
                          graph_.tensors[kernel.outputs[0]].guard);
      }
      // A sum is made in place where nothing else refers to the earlier part.
      if (gradients_[id].use_count() > 1) gradients_[id] = allocateGradient(id, entry.operands[slot].type);
      if (!gradients_[id]) gradients_[id] = gradient;
    }
  }

  const TorchJob& job_;
  RunBuilder& builder_;
  EagerGraph graph_;
  ForwardPass pass_;
  std::vector<TapeEntry> tape_;
  std::vector<Storage> gradients_;
  std::vector<Region> regions_;
  std::vector<Parameter> parameters_;
  std::vector<std::optional<size_t>> parameterOf_;  ///< By tensor.
  std::vector<size_t> firstReader_;                 ///< By parameter: its gradient is whole after that kernel's.
  std::vector<size_t> doubles_;
};

}  // namespace
}  // namespace memplan::eager

namespace memplan {

std::unique_ptr<TorchModule> moduleOfExport(const Graph& graph, const TorchJob& job, RunBuilder& builder) {
  return std::make_unique<eager::ExportedModule>(graph, job, builder);
}

}  // namespace memplan
