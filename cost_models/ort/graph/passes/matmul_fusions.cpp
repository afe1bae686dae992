// Transposes, scales and biases move into matrix products.
#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"
#include "cost_models/ort/graph/weak_inference.h"

namespace memplan::ort {
namespace {

void toggle(WorkNode& node, const char* flag) {
  node.setAttribute({.name = flag, .integer = node.integerAttribute(flag, 0) == 0 ? 1 : 0});
}

/// Whether Gemm can add `bias` to a matrix of these dimensions.
bool isGemmBias(const WeakShape& bias, WeakDim rows, WeakDim columns) {
  if (hasRank(bias, 1)) return bias->front().matches(columns);
  if (!hasRank(bias, 2)) return false;
  if (bias->back().matches(columns) && bias->front().is(1)) return true;
  return bias->front().matches(rows) && (bias->back().is(1) || bias->back().matches(columns));
}

WorkNode* transposeOnlyForGemms(const WorkGraph& graph, const WorkNode& gemm, size_t slot) {
  WorkNode* transpose = producerOf(graph, &gemm, slot, "Transpose");
  if (transpose == nullptr || transpose->onCpu != gemm.onCpu || feedsGraphOutput(graph, *transpose)) return nullptr;
  const auto isGemm = [](const WorkNode* reader) { return reader->is("Gemm"); };
  return llvm::all_of(graph.out(*transpose).readers, isGemm) ? transpose : nullptr;
}

/// The residual Add of a LayerNormalization that feeds three projections and nothing else.
const WorkNode* attentionResidual(const WorkGraph& graph, const WorkNode* norm) {
  if (norm == nullptr) return nullptr;
  const auto& readers = graph.out(*norm).readers;
  const auto count = [&](std::string_view op) {
    return static_cast<size_t>(llvm::count_if(readers, [&](const WorkNode* reader) { return reader->is(op); }));
  };
  if (readers.size() > 16 || count("Add") != 1 || count("MatMul") != 3 || count("Shape") + 4 != readers.size())
    return nullptr;
  const WorkNode* add = *llvm::find_if(readers, [](const WorkNode* reader) { return reader->is("Add"); });
  return producerOf(graph, add, add->input(0) == norm->output(0) ? 1 : 0, "Add") != nullptr ? add : nullptr;
}

/// Gemm takes matrices only, so a product of higher rank goes between two Reshapes.
void replaceByReshapedGemm(WorkGraph& graph, WorkNode& matMul, WorkNode& add) {
  const WorkValue& left = graph.in(matMul, 0);
  const WorkValue& result = graph.out(add);
  Ints target = *staticSizes(left.weak);
  const Expr rows = product(llvm::ArrayRef<Expr>(left.shape).drop_back());
  const int64_t knownRows = rows.constant().value_or(-1);
  const int64_t depth = std::exchange(target.back(), graph.in(matMul, 1).weak->back().code());
  const TensorId flatLeft = graph.addValue(left.name, left.type, {rows, left.shape.back()});
  const TensorId flatResult = graph.addValue(result.name, result.type, {rows, result.shape.back()});
  graph.addNode("Reshape", matMul, {matMul.input(0), graph.addInts({knownRows, depth})}, {flatLeft});
  fuse(graph, {&matMul, &add}, "Reshape", {flatResult, graph.addInts(target)});
  graph.addNode("Gemm", matMul, {flatLeft, matMul.input(1), otherInput(add, matMul.output(0))}, {flatResult});
}

/// How FusedMatMul can stand in for a Transpose.
struct Transposition {
  WorkNode* node = nullptr;
  bool swapsMatrix = false;
  bool rotatesBatch = false;
};

Transposition transpositionOf(const WorkGraph& graph, WorkNode* transpose) {
  if (transpose == nullptr || feedsGraphOutput(graph, *transpose)) return {};
  const Ints perm = permutationOf(graph, *transpose);
  const size_t rank = perm.size();
  const auto last = static_cast<int64_t>(rank) - 1;
  if (rank < 2 || (perm[rank - 1] != last && perm[rank - 2] != last) || (rank > 2 && perm[0] > 1)) return {};
  for (size_t i = 0; i + 3 < rank; ++i) {
    if (perm[i] + 1 != perm[i + 1]) return {};
  }
  return {transpose, perm[rank - 2] == last, rank > 2 && perm[0] == 1};
}

/// Looks through a Cast, which then moves in front of the Transpose.
Transposition transpositionBefore(WorkGraph& graph, const WorkNode& matMul, size_t slot) {
  if (matMul.integerAttribute(slot == 0 ? "transBatchA" : "transBatchB", 0) != 0) return {};
  WorkNode* cast = producerOf(graph, &matMul, slot, "Cast");
  Transposition found = transpositionOf(
      graph, cast != nullptr ? producerOf(graph, cast, 0, "Transpose") : producerOf(graph, &matMul, slot, "Transpose"));
  if (cast == nullptr || found.node == nullptr) return found;
  WorkNode& early = *found.node;
  const TensorId converted = addElementwise(graph, "Cast", *cast, {early.input(0)}, graph.out(*cast).type);
  found.node = &fuse(graph, {cast}, "Transpose", {converted});
  found.node->attributes = early.attributes;
  removeIfIdle(graph, early);
  return found;
}

bool canBeFusedMatMul(const WorkGraph& graph, const WorkNode& node) {
  if (!node.isAny({"MatMul", "FusedMatMul"})) return false;
  const DataType type = graph.in(node, 0).type;
  return isFloat(type) && (!node.onCpu || bitsOf(type) > 16);
}

/// Of a Mul or Div by a constant with one element: the other input. Else kNoTensor.
TensorId scaledInput(const WorkGraph& graph, const WorkNode* node) {
  if (node == nullptr || !node->isAny({"Mul", "Div"})) return kNoTensor;
  for (size_t slot = node->is("Div") ? 1 : 0; slot < 2; ++slot) {
    const WorkValue& scale = graph.in(*node, slot);
    const WeakShape& other = graph.in(*node, 1 - slot).weak;
    if (scale.isConstant() && hasOneElement(scale.weak) && scale.rank() <= (other ? other->size() : 0))
      return node->input(1 - slot);
  }
  return kNoTensor;
}

}  // namespace

bool fuseGemmSum(WorkGraph& graph, WorkNode& node) {
  WorkNode* sum = soleReader(graph, &node, {"Sum"});
  const WeakShape& result = graph.out(node).weak;
  if (sum == nullptr || node.inputs.size() != 2 || sum->inputs.size() != 2 || !hasRank(result, 2)) return false;
  const TensorId bias = otherInput(*sum, node.output(0));
  if (!isGemmBias(graph[bias].weak, result->front(), result->back())) return false;
  fuse(graph, {&node, sum}, "Gemm", {node.input(0), node.input(1), bias}).attributes = node.attributes;
  return true;
}

bool fuseGemmTranspose(WorkGraph& graph, WorkNode& node) {
  if (!node.is("Gemm") || edgeCount(graph, node) > 1) return false;
  const std::array before{transposeOnlyForGemms(graph, node, 0), transposeOnlyForGemms(graph, node, 1)};
  WorkNode* after = node.inputs.size() == 2 ? soleReader(graph, &node, {"Transpose"}) : nullptr;
  if (before[0] == nullptr && before[1] == nullptr && after == nullptr) return false;
  WorkNode& gemm = fuse(graph, {&node, after}, "Gemm", node.inputs);
  gemm.attributes = node.attributes;
  for (size_t slot = 0; slot < 2; ++slot) {
    if (before[slot] == nullptr) continue;
    graph.setInput(gemm, slot, before[slot]->input(0));
    toggle(gemm, slot == 0 ? "transA" : "transB");
    removeIfIdle(graph, *before[slot]);
  }
  if (after != nullptr) {
    std::swap(gemm.inputs[0], gemm.inputs[1]);
    if (gemm.integerAttribute("transA", 0) == gemm.integerAttribute("transB", 0)) {
      toggle(gemm, "transA");
      toggle(gemm, "transB");
    }
  }
  return true;
}

bool fuseMatMulAddOutsideAttention(WorkGraph& graph, WorkNode& node) {
  if (!node.is("MatMul")) return false;
  if (graph.in(node, 0).rank() != 2) {
    if (attentionResidual(graph, producerOf(graph, &node, 0, "LayerNormalization")) != nullptr) return false;
    const WorkNode* residual = soleReader(graph, soleReader(graph, &node, {"Add"}), {"Add"});
    for (size_t slot = 0; residual != nullptr && slot < 2; ++slot) {
      if (attentionResidual(graph, producerOf(graph, residual, slot, "LayerNormalization")) == residual) return false;
    }
  }
  return fuseMatMulAdd(graph, node);
}

bool fuseMatMulAdd(WorkGraph& graph, WorkNode& node) {
  WorkNode* add = node.is("MatMul") ? soleReader(graph, &node, {"Add"}) : nullptr;
  if (add == nullptr) return false;
  const WorkValue& left = graph.in(node, 0);
  const WeakShape& right = graph.in(node, 1).weak;
  if (!isFloat(left.type) || left.type == DataType::Float64 || !left.weak || left.rank() == 0 || !hasRank(right, 2))
    return false;
  const TensorId bias = otherInput(*add, node.output(0));
  if (!isGemmBias(graph[bias].weak, left.weak->front(), right->back())) return false;
  if (left.rank() == 2) {
    fuse(graph, {&node, add}, "Gemm", {node.input(0), node.input(1), bias}).name = node.name;
    return true;
  }
  if (!isStatic(left.weak) || !isStatic(right) || graph[bias].rank() != 1) return false;
  replaceByReshapedGemm(graph, node, *add);
  return true;
}

bool fuseMatMulTranspose(WorkGraph& graph, WorkNode& node) {
  if (!canBeFusedMatMul(graph, node) || node.input(0) == node.input(1)) return false;
  std::array sides{transpositionBefore(graph, node, 0), transpositionBefore(graph, node, 1)};
  const bool haveOneRank = graph.in(node, 0).weak && hasRank(graph.in(node, 1).weak, graph.in(node, 0).rank());
  for (Transposition& side : sides) {
    if (side.rotatesBatch && !haveOneRank) side = {};
  }
  if (sides[0].node == nullptr && sides[1].node == nullptr) return false;
  WorkNode& fused = fuse(graph, {&node}, "FusedMatMul", node.inputs, kContribDomain);
  for (size_t slot = 0; slot < 2; ++slot) {
    if (sides[slot].node == nullptr) continue;
    graph.setInput(fused, slot, sides[slot].node->input(0));
    if (sides[slot].swapsMatrix) toggle(fused, slot == 0 ? "transA" : "transB");
    if (sides[slot].rotatesBatch) toggle(fused, slot == 0 ? "transBatchA" : "transBatchB");
    removeIfIdle(graph, *sides[slot].node);
  }
  return true;
}

bool fuseMatMulScale(WorkGraph& graph, WorkNode& node) {
  if (!canBeFusedMatMul(graph, node)) return false;
  auto inputs = node.inputs;
  llvm::SmallVector<WorkNode*, 2> scales;
  for (TensorId& input : inputs) {
    WorkNode* scale = graph[input].producer;
    const TensorId unscaled = scaledInput(graph, scale);
    if (!graph[unscaled].weak || graph[unscaled].rank() == 0 || scale->onCpu != node.onCpu) continue;
    input = unscaled;
    scales.push_back(scale);
  }
  WorkNode* after = soleReader(graph, &node, {"Mul", "Div"});
  if (scaledInput(graph, after) == kNoTensor) after = nullptr;
  if (scales.empty() && after == nullptr) return false;
  WorkNode& fused = fuse(graph, {&node, after}, "FusedMatMul", inputs, kContribDomain);
  fused.name = node.name;
  fused.attributes = node.attributes;
  for (WorkNode* scale : scales) removeIfIdle(graph, *scale);
  return true;
}

bool fuseMatMulNBitsBias(WorkGraph& graph, WorkNode& node) {
  constexpr size_t kBiasSlot = 5;
  if (!node.is("MatMulNBits") || node.input(kBiasSlot) != kNoTensor) return false;
  WorkNode* add = soleReader(graph, &node, {"Add"});
  const TensorId bias = add != nullptr ? otherInput(*add, node.output(0)) : kNoTensor;
  if (graph[bias].weak != WeakDims{WeakDim::number(node.integerAttribute("N", 0))}) return false;
  graph.setInput(node, kBiasSlot, bias);
  absorb(graph, node, *add);
  return true;
}

}  // namespace memplan::ort
