#include "cost_models/ort/graph/false_shapes.h"

#include <fmt/core.h>

#include "core/text.h"
#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

constexpr std::string_view kDropStaleShapes = "delete the file's value_info";

/// A Shape node, and the axes of its input whose sizes go on to be used.
struct ShapeRead {
  const WorkNode* node;
  llvm::SmallVector<size_t, 4> axes;
};

bool mayUseSize(const WorkGraph& graph, const WorkNode& reader, Expr size) {
  const std::optional<Dims>& picked = graph.out(reader).elements;
  return !reader.isAny({"Gather", "Slice"}) || !picked || llvm::is_contained(*picked, size);
}

/// To be called before the rewrites, which part a folded node from its readers.
std::vector<ShapeRead> findShapeReads(WorkGraph& graph) {
  std::vector<ShapeRead> reads;
  for (const WorkNode* node : graph.order()) {
    if (!node->is("Shape")) continue;
    ShapeRead& read = reads.emplace_back(ShapeRead{node});
    const Dims& shape = graph.in(*node, 0).shape;
    const auto [begin, end] = shapeSlice(*node, std::ssize(shape));
    for (auto axis = static_cast<size_t>(begin); axis < static_cast<size_t>(end); ++axis) {
      const auto uses = [&](const WorkNode* reader) { return mayUseSize(graph, *reader, shape[axis]); };
      if (llvm::any_of(graph.out(*node).readers, uses)) read.axes.push_back(axis);
    }
  }
  return reads;
}

void limitFoldedShape(const WorkGraph& graph, const ShapeRead& read, Expr guard, LimitList& limits) {
  const WorkValue& tensor = graph.in(*read.node, 0);
  const std::optional<Ints> believed = staticSizes(tensor.weak);
  if (!graph.out(*read.node).isConstant() || !believed || believed->size() != tensor.rank()) return;
  for (const size_t axis : read.axes) {
    limits.require(guard, equal(tensor.shape[axis], (*believed)[axis]), *read.node,
                   fmt::format("the runtime computes with the stale size {} that is declared for {}; {}",
                               (*believed)[axis], quote(tensor.name), kDropStaleShapes));
  }
}

/// Some rewrites write a Reshape to the shape that is declared.
void limitWrittenReshape(const WorkGraph& graph, const WorkNode& node, Expr guard, LimitList& limits) {
  const std::optional<Ints> target = graph.in(node, 1).knownInts();
  if (node.source != nullptr || !target || llvm::any_of(*target, [](int64_t size) { return size <= 0; })) return;
  limits.require(guard, equal(graph.in(node, 0).elementCount(), product(Dims(target->begin(), target->end()))), node,
                 fmt::format("the runtime reshapes {} to a stale declared shape; {}", quote(graph.out(node).name),
                             kDropStaleShapes));
}

}  // namespace

void addReuseLimits(const WorkGraph& graph, const BufferPlan& plan, Expr guard, LimitList& limits) {
  for (const WorkNode* node : plan.steps) {
    for (const TensorId id : node->outputs) {
      if (id == kNoTensor || plan.owner[id] == id) continue;
      // A view, or a result in place, is as large as its input, which has had its turn.
      const auto holdsInput = [&](TensorId input) { return input != kNoTensor && plan.owner[input] == plan.owner[id]; };
      const WorkValue& tensor = graph[id];
      const WorkValue& owner = graph[plan.owner[id]];
      if (tensor.shape == owner.shape || llvm::any_of(node->inputs, holdsInput)) continue;
      const bool isStale = tensor.hasStaleSize() || owner.hasStaleSize();
      limits.require(guard, lessEqual(tensor.elementCount(), owner.elementCount()), *node,
                     fmt::format("the runtime reuses the smaller buffer of {} for {}, as the file declares one shape "
                                 "for both; {}, or use --set enable_mem_reuse=0",
                                 quote(owner.name), quote(tensor.name),
                                 isStale ? kDropStaleShapes : "give dimensions that differ names of their own"));
    }
  }
}

bool declaresStaleSizes(const Graph& source) {
  return llvm::any_of(source.tensors, [](const Tensor& tensor) {
    if (!tensor.declared || tensor.declared->size() != tensor.rank()) return false;
    return llvm::any_of(llvm::zip(*tensor.declared, tensor.shape), [](const auto& axis) {
      const auto& [declared, size] = axis;
      return declared.size && size != *declared.size;
    });
  });
}

// The program itself is written without those numbers: rewrites that rest on them give tensors of false sizes.
void addStaleSizeLimits(const Graph& source, const Block& block, const OrtProgramOptions& options, LimitList& limits) {
  WorkGraph graph(source, block, options, WorkGraph::StaleSizes::Believed);
  const std::vector<ShapeRead> reads = findShapeReads(graph);
  optimize(graph);
  for (const ShapeRead& read : reads) limitFoldedShape(graph, read, block.guard, limits);
  for (const WorkNode* node : graph.order()) {
    if (node->is("Reshape")) limitWrittenReshape(graph, *node, block.guard, limits);
  }
  addReuseLimits(graph, planBuffers(graph), block.guard, limits);
}

}  // namespace memplan::ort
