#include "cost_models/ort/graph/build_program.h"

#include <map>
#include <set>

#include "cost_models/ort/arena.h"
#include "cost_models/ort/graph/buffer_plan.h"
#include "cost_models/ort/graph/cpu_fallback.h"
#include "cost_models/ort/graph/false_shapes.h"
#include "cost_models/ort/graph/kernel_limits.h"
#include "cost_models/ort/graph/passes/passes.h"
#include "cost_models/ort/graph/placement.h"
#include "cost_models/ort/graph/scratch/cudnn_workspace.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan {
namespace ort {
namespace {

/// One block while its allocations are written.
struct Scope {
  WorkGraph& graph;
  Expr guard = 1;
  BufferPlan plan;
  /// Of a branch: its If, whose outputs it writes, and the scope of that node.
  const WorkNode* ifNode = nullptr;
  Scope* outer = nullptr;
  /// A tensor has one buffer for each branch that may give it.
  std::multimap<TensorId, BufferId> buffers;
  /// The outputs of `ifNode` that have their buffers.
  std::set<size_t> givenSlots;
};

/// The whole models of which one runs. There are several where the importer had to split on the ranks of tensors.
llvm::ArrayRef<Block> casesOf(const Graph& graph) {
  const std::vector<Node>& nodes = graph.main.nodes;
  const bool isSplit = nodes.size() == 1 && nodes.front().op == "If" && nodes.front().inputs.empty();
  return isSplit ? llvm::ArrayRef<Block>(nodes.front().blocks) : llvm::ArrayRef<Block>(graph.main);
}

class ProgramWriter {
 public:
  explicit ProgramWriter(const OrtProgramOptions& options) : options_(options) {}

  OrtProgram write(const Graph& source) && {
    addLoadingLimits(source, limits_);
    for (const Block& block : casesOf(source)) {
      const int64_t earlierBytes = program().weightBytes();
      auto earlier = std::tuple(std::exchange(program().weights, {}), std::exchange(result_.untouchedWeights, {}),
                                std::exchange(result_.repackedWeights, {}));
      writeRun(source, block);
      if (program().weightBytes() < earlierBytes)
        std::tie(program().weights, result_.untouchedWeights, result_.repackedWeights) = std::move(earlier);
    }
    program().limits = std::move(limits_).take();
    addCaveat(fallback_.caveat());
    if (!options_.cuda)
      addCaveat("The CPU provider's kernels depend on the processor; these figures are for x86-64 with AVX-512.");
    // Less than this is the shapes and axes of idle branches, which stay on the host.
    constexpr int64_t kLeastIdleBytes = 4096;
    if (keepsBranches_ && source.idleWeightBytes >= kLeastIdleBytes) addUntouchedWeight(source.idleWeightBytes);
    result_.allowsMemoryPatterns =
        llvm::all_of(source.main.inputs, [&](TensorId input) { return source.tensors[input].declared.has_value(); });
    return std::move(result_);
  }

 private:
  AllocationProgram& program() { return result_.program; }

  void addCaveat(std::string_view caveat) {
    if (!caveat.empty() && !llvm::is_contained(result_.caveats, caveat)) result_.caveats.emplace_back(caveat);
  }

  void writeRun(const Graph& source, const Block& block) {
    WorkGraph graph(source, block, options_);
    Scope scope{.graph = graph, .guard = block.guard, .plan = load(graph)};
    if (declaresStaleSizes(source))
      addStaleSizeLimits(source, block, options_, limits_);
    else
      addReuseLimits(graph, scope.plan, scope.guard, limits_);
    program().beginStep("(inputs)", "");
    // The CPU provider reads the caller's own memory.
    for (const TensorId input : graph.inputs()) {
      if (options_.cuda && (!graph[input].onHost || options_.ioBinding))
        allocate(scope, input, Buffer::Kind::Input, graph[input].bytes() * scope.guard);
    }
    writeNodes(scope);
    program().beginStep("(outputs)", "");
    release(scope, scope.plan.unread);
    if (options_.ioBinding) return;
    release(scope, graph.outputs());
    release(scope, graph.inputs());
  }

  void addUntouchedWeight(int64_t bytes) {
    program().weights.push_back(bytes);
    result_.untouchedWeights.push_back(bytes);
  }

  BufferPlan load(WorkGraph& graph) {
    optimize(graph);
    for (const int64_t bytes : weightsOnProvider(graph)) addUntouchedWeight(bytes);
    for (const RepackedWeight& copy : repackedWeights(graph)) {
      program().weights.push_back(Arena::rounded(copy.bytes));
      result_.repackedWeights.push_back(copy);
    }
    for (const WorkNode* node : graph.order()) {
      if (!node->onCpu && node->isAny({"Conv", "ConvTranspose", "FusedConv", "NhwcConv"}))
        result_.convolutionTypes.insert(graph.in(*node, 0).type);
    }
    result_.allowsChannelsLast &= whyNotChannelsLast(graph).empty();
    return planBuffers(graph);
  }

  void allocate(Scope& scope, TensorId id, Buffer::Kind kind, Expr bytes) {
    const WorkValue& value = scope.graph[id];
    const bool inSubgraph = scope.graph.isSubgraph();
    const BufferId buffer = program().allocate({.bytes = bytes,
                                                .kind = inSubgraph ? Buffer::Kind::Scratch : kind,
                                                .name = value.name,
                                                .shape = value.boundedShape()});
    scope.buffers.emplace(id, buffer);
    if (inSubgraph && kind == Buffer::Kind::Activation) result_.subgraphBuffers.push_back(buffer);
  }

  void release(Scope& scope, llvm::ArrayRef<TensorId> ids) {
    for (const TensorId id : ids) {
      const auto [begin, end] = scope.buffers.equal_range(id);
      for (auto held = begin; held != end; ++held) program().free(held->second);
      scope.buffers.erase(begin, end);
    }
  }

  /// A kernel asks for an output. That of a branch comes from the If's own graph.
  void request(Scope& scope, TensorId id, Expr bytes) {
    const WorkValue& value = scope.graph[id];
    if (value.isOutput && scope.ifNode != nullptr) {
      const std::vector<TensorId>& outputs = scope.graph.outputs();
      return giveToIf(scope, static_cast<size_t>(llvm::find(outputs, id) - outputs.begin()), bytes);
    }
    const Buffer::Kind temporary = value.form == Value::Form::Tensor ? Buffer::Kind::Activation : Buffer::Kind::Scratch;
    allocate(scope, id, value.isOutput ? Buffer::Kind::Output : temporary, bytes);
  }

  static bool needsBuffer(const Scope& scope, TensorId id) {
    return scope.graph[id].form != Value::Form::Absent && !scope.graph[id].onHost && scope.plan.owner[id] == id;
  }

  void giveToIf(Scope& branch, size_t slot, Expr bytes) {
    const TensorId id = branch.ifNode->output(slot);
    if (branch.outer == nullptr || !needsBuffer(*branch.outer, id)) return;
    branch.givenSlots.insert(slot);
    request(*branch.outer, id, bytes);
  }

  void requestOutputs(Scope& scope, const WorkNode& node) {
    for (const TensorId id : node.outputs) {
      if (needsBuffer(scope, id)) request(scope, id, scope.graph[id].bytes() * scope.guard);
    }
  }

  void writeNodes(Scope& scope) {
    addKernelLimits(scope.graph, scope.guard, limits_);
    if (scope.graph.isSubgraph()) addReuseLimits(scope.graph, scope.plan, scope.guard, limits_);
    fallback_.add(scope.graph);
    for (const auto [node, released] : llvm::zip(scope.plan.steps, scope.plan.releasedAfter)) {
      program().beginStep(node->name, node->op);
      if (!node->hasSubgraphs())
        writeKernel(scope, *node);
      else if (node->is("If"))
        writeIf(scope, *node);
      else
        writeLoop(scope, *node);
      release(scope, released);
    }
  }

  std::optional<BufferId> takeScratch(const Scope& scope, const WorkNode& node, Expr bytes) {
    if (bytes == 0) return std::nullopt;
    return program().allocate({.bytes = bytes * scope.guard, .kind = Buffer::Kind::Scratch, .name = node.name});
  }

  void writeKernel(Scope& scope, const WorkNode& node) {
    const KernelCall call{scope.graph, node};
    const Scratch scratch = options_.cuda ? cudaScratch(call) : cpuScratch(call);
    addCaveat(scratch.caveat);
    llvm::SmallVector<std::optional<BufferId>, 8> taken;
    for (size_t i = 0; i <= scratch.bytes.size(); ++i) {
      if (i == scratch.beforeOutputs) requestOutputs(scope, node);
      if (i < scratch.bytes.size()) taken.push_back(takeScratch(scope, node, scratch.bytes[i]));
    }
    program().useWorkspace(cudnnWorkspaceBytes(call) * scope.guard);
    for (size_t i = 0; i < taken.size(); ++i) {
      const auto buffer = taken[scratch.releaseOrder.empty() ? taken.size() - 1 - i : scratch.releaseOrder[i]];
      if (buffer) program().free(*buffer);
    }
    if (options_.cuda) growOnes(call.in(0).type, gemmOnesLength(call) * call.width() * scope.guard);
  }

  /// The provider keeps one vector of ones for each type, and replaces it when a longer one is needed.
  void growOnes(DataType type, Expr bytes) {
    if (bytes == 0) return;
    const auto [entry, isNew] = ones_.try_emplace(type);
    if (!isNew) {
      const Expr held = program().buffers[entry->second].bytes;
      bytes = maximum(held, bytes);
      if (bytes == held) return;
      program().free(entry->second);
    }
    entry->second = program().allocate({.bytes = bytes, .kind = Buffer::Kind::Direct, .name = "(ones for Gemm)"});
  }

  /// Each branch returns all else that it takes, so one after the other they count by their maximum. Where the data
  /// chooses, they share outputs that are large enough for either.
  void writeIf(Scope& scope, const WorkNode& node) {
    keepsBranches_ = true;
    const std::optional<Dims>& condition = scope.graph.in(node, 0).elements;
    const bool dataChooses = node.source->blocks.size() > 1 && (!condition || condition->front().isDataDependent());
    if (dataChooses) requestOutputs(scope, node);
    for (const Block& block : node.source->blocks) {
      WorkGraph graph(scope.graph, node, block);
      Scope branch{graph, logicalAnd(scope.guard, block.guard), load(graph), &node, dataChooses ? nullptr : &scope};
      writeNodes(branch);
      program().beginStep(node.name, node.op);
      release(branch, branch.plan.unread);
      for (size_t slot = 0; slot < graph.outputs().size(); ++slot) {
        if (!branch.givenSlots.contains(slot))
          giveToIf(branch, slot, graph[graph.outputs()[slot]].bytes() * branch.guard);
      }
    }
  }

  /// One iteration stands for all. Beside it lie the carried values of the one before, which are the body's inputs.
  /// Scan writes into its outputs, while Loop keeps each iteration's slices and joins them at the end.
  void writeLoop(Scope& scope, const WorkNode& node) {
    addCaveat("A loop is counted as its largest iteration; the arena may fragment further over many.");
    const bool joinsAtEnd = node.is("Loop");
    Expr sliceBytes = 0;
    for (size_t slot = std::max<size_t>(node.inputs.size(), 2) - 2; joinsAtEnd && slot < node.outputs.size(); ++slot)
      sliceBytes = sliceBytes + scope.graph.out(node, slot).bytes();
    const std::optional<BufferId> slices = takeScratch(scope, node, sliceBytes);
    if (!joinsAtEnd) requestOutputs(scope, node);

    const Block& block = node.source->blocks.front();
    WorkGraph graph(scope.graph, node, block);
    Scope body{graph, logicalAnd(scope.guard, block.guard), load(graph)};
    for (const TensorId input : graph.inputs()) {
      if (!graph[input].onHost) allocate(body, input, Buffer::Kind::Input, graph[input].bytes() * body.guard);
    }
    writeNodes(body);
    program().beginStep(node.name, node.op);
    release(body, body.plan.unread);
    if (joinsAtEnd) requestOutputs(scope, node);
    release(body, graph.outputs());
    release(body, graph.inputs());
    if (slices) program().free(*slices);
  }

  OrtProgramOptions options_;
  OrtProgram result_;
  LimitList limits_;
  CpuFallback fallback_;
  std::map<DataType, BufferId> ones_;
  /// Whether an If is left after the rewrites. The idle branch of one that was folded is never loaded.
  bool keepsBranches_ = false;
};

}  // namespace
}  // namespace ort

OrtProgram buildOrtProgram(const Graph& graph, const OrtProgramOptions& options) {
  return ort::ProgramWriter(options).write(graph);
}

}  // namespace memplan
