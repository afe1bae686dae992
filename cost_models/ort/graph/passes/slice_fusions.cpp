// Several cuts of one tensor become one node.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

/// For a Slice that takes every second row and column of an image: which of the four such grids it takes.
std::optional<int64_t> gridOf(const WorkGraph& graph, const WorkNode& slice) {
  const auto starts = constantInts(graph.in(slice, 1));
  const auto ends = constantInts(graph.in(slice, 2));
  const auto axes = constantInts(graph.in(slice, 3));
  const auto steps = constantInts(graph.in(slice, 4));
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  int64_t grid = 0;
  int stridedAxes = 0;
  for (const auto [start, end, listed, step] : llvm::zip(*starts, *ends, *axes, *steps)) {
    const size_t axis = normalAxis(listed, 4).value_or(0);
    const WeakDim size = (*graph.in(slice, 0).weak)[axis];
    const bool reachesEnd = end == INT64_MAX || (size.isNumber() && end >= size.code());
    if (!reachesEnd || step != (axis < 2 ? 1 : 2) || start < 0 || start >= step) return std::nullopt;
    grid += axis == 2 ? 2 * start : start;
    stridedAxes += axis < 2 ? 0 : 1;
  }
  return stridedAxes == 2 ? std::optional(grid) : std::nullopt;
}

/// A Gather of one index or a Slice of one axis, over the half-open range from `begin` to `end`.
struct Cut {
  WorkNode* node;
  size_t axis;
  int64_t begin, end;
};

std::optional<Cut> cutOf(const WorkGraph& graph, WorkNode& node) {
  const auto scalar = [&](size_t slot) -> std::optional<int64_t> {
    const WorkValue& value = graph.in(node, slot);
    const auto ints = isConstantScalar(value) && value.type == DataType::Int64 ? value.knownInts() : std::nullopt;
    return ints ? std::optional(ints->front()) : std::nullopt;
  };
  const WeakDims& shape = *graph.in(node, 0).weak;
  const bool isGather = node.is("Gather");
  const auto listedAxis = isGather ? node.integerAttribute("axis", 0) : scalar(3);
  const auto axis = listedAxis ? normalAxis(*listedAxis, shape.size()) : std::nullopt;
  const auto first = scalar(1);
  if (!axis || !shape[*axis].isNumber() || !first) return std::nullopt;
  const int64_t size = shape[*axis].code();
  const auto place = [&](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size); };
  if (isGather) return Cut{&node, *axis, place(*first), place(*first) + 1};
  const auto last = scalar(2);
  if (!last || (node.inputs.size() > 4 && scalar(4) != 1)) return std::nullopt;
  return Cut{&node, *axis, place(*first), place(*last)};
}

/// All the cuts of a tensor, in order, if they tile one of its axes.
std::vector<Cut> tilingCuts(const WorkGraph& graph, TensorId id) {
  if (graph[id].readers.size() < 2 || !graph[id].weak) return {};
  std::vector<Cut> cuts;
  for (WorkNode* reader : graph[id].readers) {
    if (reader->input(0) != id || !reader->isAny({"Gather", "Slice"})) continue;
    const auto cut = cutOf(graph, *reader);
    if (!cut) return {};
    cuts.push_back(*cut);
  }
  llvm::sort(cuts, [](const Cut& a, const Cut& b) { return a.begin < b.begin; });
  int64_t covered = 0;
  for (const Cut& cut : cuts) {
    if (cut.axis != cuts.front().axis || cut.begin != covered || cut.end <= cut.begin) return {};
    covered = cut.end;
  }
  return cuts.size() > 1 && (*graph[id].weak)[cuts.front().axis].is(covered) ? cuts : std::vector<Cut>();
}

bool splitAtOnce(WorkGraph& graph, TensorId id) {
  const std::vector<Cut> cuts = tilingCuts(graph, id);
  if (cuts.empty()) return false;
  const WorkValue& whole = graph[id];
  const auto axis = static_cast<int64_t>(cuts.front().axis);
  llvm::SmallVector<TensorId, 4> parts;
  Ints lengths;
  for (const Cut& cut : cuts) {
    graph.remove(*cut.node);
    lengths.push_back(cut.end - cut.begin);
    parts.push_back(cut.node->output(0));
    if (graph[parts.back()].rank() == whole.rank()) continue;
    const TensorId part = graph.addValue(graph[parts.back()].name, whole.type, whole.shape, whole.weak);
    graph[part].shape[cut.axis] = 1;
    (*graph[part].weak)[cut.axis] = WeakDim::number(1);
    graph.addNode("Squeeze", *cut.node, {part, graph.addInts({axis})}, {std::exchange(parts.back(), part)});
  }
  graph.addNode("Split", *cuts.front().node, {id, graph.addInts(lengths)}, parts)
      .setAttribute({.name = "axis", .integer = axis});
  return true;
}

}  // namespace

bool fuseSpaceToDepth(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Concat") || node.inputs.size() != 4 || normalAxis(node.integerAttribute("axis", 0), 4) != 1U)
    return false;
  llvm::SmallVector<WorkNode*, 5> nodes;
  Ints grids;
  for (size_t slot = 0; slot < 4; ++slot) {
    WorkNode* slice = nodes.emplace_back(producerOf(graph, &node, slot, "Slice"));
    if (!hasOnlyEdges(graph, slice, 1) || slice->input(0) != nodes.front()->input(0) ||
        !hasRank(graph.in(*slice, 0).weak, 4))
      return false;
    const auto grid = gridOf(graph, *slice);
    if (!grid || llvm::is_contained(grids, *grid)) return false;
    grids.push_back(*grid);
  }
  const TensorId image = nodes.front()->input(0);
  const bool inOrder = llvm::is_sorted(grids);
  if (graph[image].type != DataType::Float32 || (!inOrder && !(*graph[image].weak)[1].isNumber())) return false;
  nodes.push_back(&node);
  if (inOrder) {
    fuse(graph, nodes, "SpaceToDepth", {image});
    return true;
  }
  const WorkValue& result = graph.out(node);
  const TensorId stacked = graph.addValue(result.name, result.type, result.shape);
  graph.addNode("SpaceToDepth", node, {image}, {stacked});
  fuse(graph, nodes, "Gather", {stacked, graph.addConstant(node.name, DataType::Int64, {result.shape[1]})});
  return true;
}

bool fuseSlicesToSplit(WorkGraph& graph) {
  std::vector<TensorId> candidates = graph.inputs();
  for (const WorkNode* node : graph.order()) {
    if (node->outputs.size() == 1 && !node->is("Shape")) candidates.push_back(node->output(0));
  }
  bool changed = false;
  for (const TensorId id : candidates) changed |= splitAtOnce(graph, id);
  return changed;
}

bool fuseRangeGather(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Range") || node.inputs.size() != 3 || !hasOnlyEdges(graph, &node, 1)) return false;
  WorkNode& gather = *graph.out(node).readers.front();
  if (!gather.is("Gather") || gather.input(1) != node.output(0)) return false;
  llvm::SmallVector<TensorId, 3> bounds;
  for (const TensorId input : node.inputs) {
    bounds.push_back(graph.addValue(graph[input].name, graph[input].type, {1}, WeakDims{WeakDim::number(1)}));
    setList(graph, graph.addNode("Unsqueeze", node, {input}, {bounds.back()}), "axes", 1, 13, {0});
  }
  const TensorId axes = graph.addInts({gather.integerAttribute("axis", 0)});
  fuse(graph, {&node, &gather}, "Slice", {gather.input(0), bounds[0], bounds[1], axes, bounds[2]});
  return true;
}

}  // namespace memplan::ort
