// Activations that exporters spell out become one node, and take in the Add before them.
#include <numbers>
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

constexpr double kCubicFactor = 0.044715;
constexpr double kRootOfTwoOverPi = 0.7978845834732056;

/// The argument of the tanh in an approximate GELU of `x`. Its last node gives it.
struct TanhArgument {
  TensorId x = kNoTensor;
  llvm::SmallVector<WorkNode*, 10> nodes;
};

/// 0.7978 * x * (1 + 0.044715 * x * x)
TanhArgument factoredArgument(const WorkGraph& graph, WorkNode& first) {
  const TensorId x = inputBeside(graph, &first, kCubicFactor);
  WorkNode* square = x != kNoTensor ? soleReader(graph, &first, {"Mul"}) : nullptr;
  WorkNode* add = soleReaderWith(graph, square, "Add", 1);
  WorkNode* last = soleReader(graph, add, {"Mul"});
  if (last == nullptr || otherInput(*square, first.output(0)) != x) return {};
  WorkNode* scale = graph[otherInput(*last, add->output(0))].producer;
  if (!hasOnlyEdges(graph, scale, 1) || !scale->is("Mul") || inputBeside(graph, scale, kRootOfTwoOverPi) != x)
    return {};
  return {x, {&first, square, add, scale, last}};
}

/// 0.7978 * (x + 0.044715 * x ** 3)
TanhArgument cubicArgument(const WorkGraph& graph, WorkNode& pow) {
  WorkNode* scale = isScalarNear(graph.in(pow, 1), 3) ? soleReaderWith(graph, &pow, "Mul", kCubicFactor) : nullptr;
  WorkNode* add = soleReader(graph, scale, {"Add"});
  WorkNode* last = soleReaderWith(graph, add, "Mul", kRootOfTwoOverPi);
  if (last == nullptr || otherInput(*add, scale->output(0)) != pow.input(0)) return {};
  return {pow.input(0), {&pow, scale, add, last}};
}

bool areAllOnes(llvm::ArrayRef<WeakDim> dims) {
  return llvm::all_of(dims, [](WeakDim dim) { return dim.is(1); });
}

/// Of the batch axes of two addends: whether the first is the data, if the other broadcasts over its inner or its
/// outer axes only.
std::optional<bool> firstIsSoftmaxData(llvm::ArrayRef<WeakDim> a, llvm::ArrayRef<WeakDim> b) {
  if (a.size() == b.size()) {
    size_t same = 0;
    while (same < a.size() && a[same].matches(b[same])) ++same;
    const bool first = same == a.size() || !a[same].is(1);
    if (areAllOnes((first ? b : a).drop_front(same))) return first;
  }
  while (!a.empty() && !b.empty() && a.back().matches(b.back())) {
    a = a.drop_back();
    b = b.drop_back();
  }
  const bool first = a.size() > b.size() || (a.size() == b.size() && (a.empty() || !a.back().is(1)));
  return areAllOnes(first ? b : a) ? std::optional(first) : std::nullopt;
}

}  // namespace

// 0.5 * x * (1 + erf(x / sqrt(2))), halved first or last.
bool fuseGelu(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Div") || !isScalarNear(graph.in(node, 1), std::numbers::sqrt2)) return false;
  const TensorId x = node.input(0);
  WorkNode* erf = soleReader(graph, &node, {"Erf"});
  WorkNode* add = soleReaderWith(graph, erf, "Add", 1);
  WorkNode* mul = soleReader(graph, add, {"Mul"});
  if (mul == nullptr) return false;
  WorkNode* halveFirst = firstProducer(graph, *mul, "Mul");
  WorkNode* halveLast = halveFirst == nullptr ? soleReaderWith(graph, mul, "Mul", 0.5) : nullptr;
  const bool matches = halveFirst != nullptr
                           ? hasOnlyEdges(graph, halveFirst, 1) && inputBeside(graph, halveFirst, 0.5) == x
                           : halveLast != nullptr && llvm::is_contained(mul->inputs, x);
  if (!matches) return false;
  fuse(graph, {&node, erf, add, halveFirst, mul, halveLast}, "Gelu", {x}, graph.opset() >= 20 ? "" : kContribDomain);
  return true;
}

bool fuseBiasGelu(WorkGraph& graph, WorkNode& node) {
  WorkNode* gelu = node.is("Add") ? soleReader(graph, &node, {"Gelu", "FastGelu"}) : nullptr;
  if (gelu == nullptr || gelu->inputs.size() > 1 || !matchFromBack(graph.in(node, 0).weak, graph.in(node, 1).weak, 0))
    return false;
  const size_t bias = graph.in(node, 0).rank() == 1 ? 0 : 1;
  if (graph.in(node, bias).rank() != 1) return false;
  const bool isFast = gelu->is("FastGelu") || gelu->textAttribute("approximate", "") == "tanh";
  fuse(graph, {&node, gelu}, isFast ? "FastGelu" : "BiasGelu", {node.input(1 - bias), node.input(bias)},
       kContribDomain);
  return true;
}

bool fuseFastGelu(WorkGraph& graph, WorkNode& node) {
  if (!node.isAny({"Mul", "Pow"}) || (node.onCpu && graph.out(node).type != DataType::Float32)) return false;
  auto [x, nodes] = node.is("Mul") ? factoredArgument(graph, node) : cubicArgument(graph, node);
  WorkNode* tanh = nodes.empty() ? nullptr : soleReader(graph, nodes.back(), {"Tanh"});
  WorkNode* add = soleReaderWith(graph, tanh, "Add", 1);
  WorkNode* last = soleReader(graph, add, {"Mul"});
  if (last == nullptr || feedsGraphOutput(graph, *last)) return false;
  WorkNode* halve = graph[otherInput(*last, add->output(0))].producer;
  TensorId halved = x;
  // Mixed precision halves the narrow input, and widens both it and the half.
  if (const WorkNode* widen = node.is("Pow") ? producerOf(graph, &node, 0, "Cast") : nullptr) {
    if (!hasOnlyEdges(graph, widen, 2) || !hasOnlyEdges(graph, halve, 1) || !halve->is("Cast")) return false;
    nodes.push_back(halve);
    halve = graph.in(*halve, 0).producer;
    halved = widen->input(0);
  }
  if (!hasOnlyEdges(graph, halve, 1) || !halve->is("Mul") || inputBeside(graph, halve, 0.5) != halved) return false;
  nodes.append({tanh, add, halve, last});
  fuse(graph, nodes, "FastGelu", {x}, kContribDomain);
  return true;
}

// x * sigmoid(alpha * x), which with alpha = 1 is SiLU.
bool fuseQuickGelu(WorkGraph& graph, WorkNode& node) {
  WorkNode* sigmoid = node.is("Sigmoid") ? &node : nullptr;
  TensorId x = node.input(0);
  if (node.is("Mul") && (isConstantScalar(graph.in(node, 0)) || isConstantScalar(graph.in(node, 1)))) {
    x = node.input(isConstantScalar(graph.in(node, 0)) ? 1 : 0);
    if (graph[x].type != DataType::BFloat16) sigmoid = soleReader(graph, &node, {"Sigmoid"});
  }
  WorkNode* mul = soleReader(graph, sigmoid, {"Mul"});
  if (mul == nullptr || otherInput(*mul, sigmoid->output(0)) != x) return false;
  fuse(graph, {&node, sigmoid, mul}, "QuickGelu", {x}, kContribDomain);
  return true;
}

// The fused kernel does not broadcast.
bool fuseSwiGlu(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Mul") || node.onCpu) return false;
  for (const size_t slot : {0, 1}) {
    WorkNode* activation = producerOf(graph, &node, slot, "QuickGelu");
    if (soleReader(graph, activation, {"Mul"}) != &node) continue;
    const WorkValue& gate = graph.in(*activation, 0);
    if (gate.type == DataType::Float64 || gate.rank() == 0 || !surelySame(gate.weak, graph.in(node, 1 - slot).weak))
      return false;
    fuse(graph, {activation, &node}, "SwiGLU", {activation->input(0), node.input(1 - slot)}, kContribDomain);
    return true;
  }
  return false;
}

bool fuseBiasSoftmax(WorkGraph& graph, WorkNode& node) {
  WorkNode* softmax = node.is("Add") && !node.onCpu ? soleReader(graph, &node, {"Softmax"}) : nullptr;
  if (softmax == nullptr || graph.out(node).type == DataType::BFloat16) return false;
  const WeakShape& a = graph.in(node, 0).weak;
  const WeakShape& b = graph.in(node, 1).weak;
  const size_t rank = graph.out(node).rank();
  const auto axis = normalAxis(softmax->integerAttribute("axis", softmax->opset >= 13 ? -1 : 1), rank);
  if (!axis || (softmax->opset >= 13 && *axis + 1 != rank)) return false;
  const size_t rowAxes = rank - *axis;
  for (size_t fromBack = 0; fromBack < rowAxes; ++fromBack) {
    if (!matchFromBack(a, b, fromBack)) return false;
  }
  const auto first = firstIsSoftmaxData(llvm::ArrayRef<WeakDim>(*a).drop_back(rowAxes),
                                        llvm::ArrayRef<WeakDim>(*b).drop_back(rowAxes));
  if (!first) return false;
  fuse(graph, {&node, softmax}, "BiasSoftmax", {node.input(*first ? 0 : 1), node.input(*first ? 1 : 0)},
       kContribDomain);
  return true;
}

}  // namespace memplan::ort
