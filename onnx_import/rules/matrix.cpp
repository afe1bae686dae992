#include <algorithm>

#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

constexpr std::string_view kInnerSizes = "its matrices' inner sizes must be equal";

/// NumPy's matmul.
Dims multiplied(RuleContext& node, llvm::ArrayRef<Expr> a, llvm::ArrayRef<Expr> b) {
  if (a.empty() || b.empty()) RuleContext::reject("its inputs must not be scalars");
  const auto stackOf = [](llvm::ArrayRef<Expr> dims) { return dims.drop_back(std::min<size_t>(dims.size(), 2)); };
  node.requireEqual(a.back(), b[stackOf(b).size()], kInnerSizes);
  Dims result = node.broadcast(stackOf(a), stackOf(b));
  if (a.size() > 1) result.push_back(a[a.size() - 2]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

void setProduct(RuleContext& node, DataType type, size_t rightIndex = 1) {
  node.setOutput(0, type, multiplied(node, node.shape(0), node.shape(rightIndex)));
}

void matMul(RuleContext& node) { setProduct(node, node.type(0)); }

void matMulInteger(RuleContext& node) { setProduct(node, DataType::Int32); }

void matMulInteger16(RuleContext& node) {
  const bool bothUnsigned = node.type(0) == DataType::UInt16 && node.type(1) == DataType::UInt16;
  setProduct(node, bothUnsigned ? DataType::UInt32 : DataType::Int32);
}

void matMulIntegerToFloat(RuleContext& node) { setProduct(node, node.type(2)); }

void qLinearMatMul(RuleContext& node) { setProduct(node, node.type(7), 3); }

/// An input as its transA or transB, and transBatchA or transBatchB, present it.
Dims operand(const RuleContext& node, size_t index, const std::string& letter) {
  Dims dims = node.shape(index);
  if (dims.size() > 2 && node.flag("transBatch" + letter)) std::rotate(dims.begin(), dims.begin() + 1, dims.end() - 1);
  if (dims.size() > 1 && node.flag("trans" + letter)) std::swap(dims.back(), dims[dims.size() - 2]);
  return dims;
}

void fusedMatMul(RuleContext& node) {
  node.setOutput(0, node.type(0), multiplied(node, operand(node, 0, "A"), operand(node, 1, "B")));
}

Dims gemmShape(RuleContext& node, size_t rightIndex, size_t biasIndex) {
  // Against the specification, ONNX Runtime takes a vector as one row.
  const Dims left = node.shape(0, 1, 2).size() == 1 ? Dims{1, node.shape(0)[0]} : operand(node, 0, "A");
  node.shape(rightIndex, 2);
  Dims result = multiplied(node, left, operand(node, rightIndex, "B"));
  if (node.hasInput(biasIndex)) {
    for (const auto [bias, size] : llvm::zip(llvm::reverse(node.shape(biasIndex, 0, 2)), llvm::reverse(result))) {
      node.require(logicalOr(equal(bias, 1), equal(bias, size)), "its bias must broadcast to the product");
    }
  }
  return result;
}

void gemm(RuleContext& node) { node.setOutput(0, node.type(0), gemmShape(node, 1, 2)); }

void gemmFloat8(RuleContext& node) {
  node.setOutput(0, node.typeAttribute("dtype", DataType::Float32), gemmShape(node, 1, 2));
}

void qGemm(RuleContext& node) {
  node.setOutput(0, node.hasInput(8) ? node.type(8) : DataType::Float32, gemmShape(node, 3, 6));
}

/// The weight is a blob of packed blocks; the attributes give its logical shape.
void packedMatMul(RuleContext& node) {
  const Dims weight = {node.positiveAttribute("K"), node.positiveAttribute("N")};
  node.setOutput(0, node.type(0), multiplied(node, node.shape(0), weight));
}

void matMulBnb4(RuleContext& node) {
  Dims weight = {node.positiveAttribute("K"), node.positiveAttribute("N")};
  if (!node.flag("transB", true)) std::swap(weight[0], weight[1]);
  node.setOutput(0, node.type(0), multiplied(node, node.shape(0), weight));
}

void matMulFpQ4(RuleContext& node) {
  node.setOutput(0, node.type(0), multiplied(node, node.shape(0), node.integers(2)));
}

/// The weight is [N, K], in a block format.
void blockQuantizedMatMul(RuleContext& node) {
  Dims shape = node.shape(0, 1, limits::kRank);
  shape.back() = node.shape(1, 2)[0];
  node.setOutput(0, node.type(0), shape);
}

void groupedMatMul(RuleContext& node) {
  const Dims& weights = node.shape(1, 3);
  node.setOutput(0, node.type(0), {node.shape(0, 2)[0], node.shape(2, 2)[1], weights[node.flag("transB") ? 1 : 2]});
}

const Dims& squareMatrices(RuleContext& node) {
  const Dims& dims = node.shape(0, 2, limits::kRank);
  node.requireEqual(dims.back(), dims[dims.size() - 2], "its matrices' sides must be equal");
  return dims;
}

void det(RuleContext& node) {
  const Dims& dims = squareMatrices(node);
  node.setOutput(0, node.type(0), Dims(dims.begin(), dims.end() - 2));
}

void inverse(RuleContext& node) { node.setOutput(0, node.type(0), squareMatrices(node)); }

void cDist(RuleContext& node) {
  const Dims& right = node.shape(1, 2);
  node.setOutput(0, node.type(0), multiplied(node, node.shape(0, 2), {right[1], right[0]}));
}

constexpr OperatorRule kMatrixRules[] = {
    {"Det", det},
    {"Gemm", gemm},
    {"GroupedMatMul", groupedMatMul},
    {"MatMul", matMul},
    {"MatMulInteger", matMulInteger},
    {"QLinearMatMul", qLinearMatMul},
    {"CDist", cDist, kMicrosoftDomain},
    {"DynamicQuantizeMatMul", matMul, kMicrosoftDomain},
    {"FusedGemm", gemm, kMicrosoftDomain},
    {"FusedMatMul", fusedMatMul, kMicrosoftDomain},
    {"FusedMatMulActivation", fusedMatMul, kMicrosoftDomain},
    {"GemmFastGelu", matMul, kMicrosoftDomain},
    {"GemmFloat8", gemmFloat8, kMicrosoftDomain},
    {"Inverse", inverse, kMicrosoftDomain},
    {"MatMulBlockQuantizedFp4Weight", blockQuantizedMatMul, kMicrosoftDomain},
    {"MatMulBlockQuantizedFp8Weight", blockQuantizedMatMul, kMicrosoftDomain},
    {"MatMulBnb4", matMulBnb4, kMicrosoftDomain},
    {"MatMulFpQ4", matMulFpQ4, kMicrosoftDomain},
    {"MatMulInteger16", matMulInteger16, kMicrosoftDomain},
    {"MatMulIntegerToFloat", matMulIntegerToFloat, kMicrosoftDomain},
    {"MatMulNBits", packedMatMul, kMicrosoftDomain},
    {"QGemm", qGemm, kMicrosoftDomain},
    {"TransposeMatMul", fusedMatMul, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> matrixRules() { return kMatrixRules; }

}  // namespace memplan
