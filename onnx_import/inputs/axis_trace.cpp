#include "onnx_import/inputs/axis_trace.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringSet.h>

#include <deque>

#include "core/limits.h"

namespace memplan {
namespace {

bool isAnyOf(std::string_view op, std::initializer_list<std::string_view> names) {
  return llvm::is_contained(names, op);
}

const Attribute* attributeOf(const SourceNode& node, std::string_view name) {
  if (!node.attributes) return nullptr;
  const auto found = llvm::find_if(*node.attributes, [&](const Attribute& given) { return given.name == name; });
  return found != node.attributes->end() ? &*found : nullptr;
}

/// Broadcasting adds axes at the front, so axes line up at the back.
void alignRight(std::vector<int>& axes, size_t rank) {
  if (axes.size() < rank) axes.insert(axes.begin(), rank - axes.size(), -1);
}

}  // namespace

AxisTracer::AxisTracer(const SourceGraph& graph) { index(graph); }

void AxisTracer::index(const SourceGraph& graph) {
  for (const SourceWeight& stored : graph.weights) weights_[stored.name] = stored.value.get();
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& input : node.inputs) consumers_[input].push_back(&node);
    for (const auto& subgraph : node.subgraphs) index(subgraph.graph);
  }
}

const Value* AxisTracer::weight(const SourceNode& node, size_t index) const {
  return index < node.inputs.size() ? weights_.lookup(node.inputs[index]) : nullptr;
}

std::vector<int64_t> AxisTracer::axesOf(const SourceNode& node) const {
  if (const Attribute* axes = attributeOf(node, "axes")) return axes->integers;
  std::vector<int64_t> axes;
  if (const Value* stored = weight(node, 1); stored != nullptr && stored->elements) {
    for (const Expr axis : *stored->elements) axes.push_back(axis.value());
  }
  return axes;
}

std::vector<AxisRole> AxisTracer::rolesAt(const SourceNode& node, size_t rank) const {
  using enum AxisRole;
  if (isAnyOf(node.op, {"LSTM", "GRU", "RNN"})) {
    const Attribute* layout = attributeOf(node, "layout");
    if (layout != nullptr && layout->integer == 1) return {Batch, Other, Other};
    return {Other, Batch, Other};
  }
  if (isAnyOf(node.op, {"NhwcConv", "NhwcFusedConv", "NhwcMaxPool"})) return {Batch, Height, Width, Other};
  if (!isAnyOf(node.op, {"Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "FusedConv", "DeformConv", "MaxPool",
                         "AveragePool", "LpPool", "GlobalAveragePool", "GlobalMaxPool", "SpaceToDepth", "DepthToSpace",
                         "GridSample", "RoiAlign"})) {
    return {};
  }
  if (const Attribute* kernel = attributeOf(node, "kernel_shape")) {
    rank = kernel->integers.size() + 2;
  } else if (const Value* filters = weight(node, 1); filters != nullptr && filters->rank() > 2) {
    rank = filters->rank();
  }
  std::vector<AxisRole> roles(std::max<size_t>(rank, 1), Other);
  roles.front() = Batch;
  if (rank >= 4) {
    roles[rank - 2] = Height;
    roles[rank - 1] = Width;
  }
  return roles;
}

std::optional<AxisTracer::Carried> AxisTracer::passThrough(const SourceNode& node, Carried axes,
                                                           bool isFirstInput) const {
  if (isAnyOf(node.op, {"Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Where", "Concat"})) return axes;
  if (!isFirstInput || axes.size() > limits::kRank) return std::nullopt;
  if (isAnyOf(node.op, {"Identity",
                        "Cast",
                        "CastLike",
                        "Clip",
                        "Relu",
                        "Sigmoid",
                        "Tanh",
                        "Abs",
                        "Neg",
                        "Log",
                        "Pow",
                        "Sqrt",
                        "Round",
                        "Dropout",
                        "Pad",
                        "Resize",
                        "Upsample",
                        "Slice",
                        "Split",
                        "Tile",
                        "QuantizeLinear",
                        "DequantizeLinear",
                        "DynamicQuantizeLinear",
                        "BatchNormalization",
                        "InstanceNormalization",
                        "LayerNormalization",
                        "MatMul"})) {
    return axes;
  }
  const auto place = [&](int64_t axis, size_t rank) { return static_cast<size_t>(axis < 0 ? axis + rank : axis); };
  if (const Attribute* order = attributeOf(node, "perm"); order != nullptr && node.op == "Transpose") {
    alignRight(axes, order->integers.size());
    Carried moved;
    for (const int64_t axis : order->integers) moved.push_back(place(axis, 0) < axes.size() ? axes[axis] : -1);
    return moved;
  }
  if (node.op == "Gather") {
    const Attribute* given = attributeOf(node, "axis");
    const size_t axis = place(given != nullptr ? given->integer : 0, axes.size());
    const Value* indices = weight(node, 1);
    if (indices == nullptr || indices->rank() > 1 || axis >= axes.size()) return std::nullopt;
    if (indices->rank() == 0) axes.erase(axes.begin() + axis);
    return axes;
  }
  if (node.op != "Unsqueeze" && node.op != "Squeeze") return std::nullopt;
  const std::vector<int64_t> listed = axesOf(node);
  const bool adds = node.op == "Unsqueeze";
  std::vector<bool> marked(axes.size() + (adds ? listed.size() : 0));
  for (const int64_t axis : listed) {
    if (place(axis, marked.size()) >= marked.size()) return std::nullopt;
    marked[place(axis, marked.size())] = true;
  }
  Carried result;
  for (size_t i = 0, next = 0; i < marked.size(); ++i) {
    if (!marked[i] && next < axes.size()) result.push_back(axes[next]);
    if (marked[i] && adds) result.push_back(-1);
    if (!marked[i] || !adds) ++next;
  }
  return result;
}

std::vector<AxisRole> AxisTracer::rolesOf(const std::string& input, size_t rank) const {
  // Preprocessing is short. Deeper in, a convolution no longer sees the input's own axes.
  constexpr size_t kMostTensors = 64;
  Carried own(rank);
  for (size_t axis = 0; axis < rank; ++axis) own[axis] = static_cast<int>(axis);
  std::deque<std::pair<std::string, Carried>> pending = {{input, own}};
  llvm::StringSet<> seen;
  for (; !pending.empty() && seen.size() < kMostTensors; pending.pop_front()) {
    auto& [tensor, axes] = pending.front();
    const auto consumers = consumers_.find(tensor);
    if (consumers == consumers_.end()) continue;
    for (const SourceNode* node : consumers->second) {
      const bool isFirstInput = node->inputs.front() == tensor;
      if (const auto meant = isFirstInput ? rolesAt(*node, axes.size()) : std::vector<AxisRole>();
          !meant.empty() && meant.size() >= axes.size()) {
        alignRight(axes, meant.size());
        std::vector<AxisRole> roles(rank, AxisRole::Other);
        for (size_t i = 0; i < meant.size(); ++i) {
          if (axes[i] >= 0) roles[axes[i]] = meant[i];
        }
        return roles;
      }
      const auto passed = node->outputs.empty() ? std::nullopt : passThrough(*node, axes, isFirstInput);
      if (passed && seen.insert(node->outputs.front()).second) pending.emplace_back(node->outputs.front(), *passed);
    }
  }
  return {};
}

}  // namespace memplan
