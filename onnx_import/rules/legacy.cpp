#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

// Operators that ONNX dropped, or that ONNX Runtime's tools no longer write. The runtime still runs them.

void crop(RuleContext& node) {
  const Dims& input = node.shape(0, 4);
  const std::vector<int64_t>& border = node.attribute("border").integers;
  const std::vector<int64_t> size = node.intsAttribute("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) RuleContext::reject("it needs four borders");
  const Expr height = size.empty() ? input[2] - border[1] - border[3] : size[0];
  const Expr width = size.empty() ? input[3] - border[0] - border[2] : size[1];
  node.setOutput(0, node.type(0), {input[0], input[1], height, width});
}

void bitmaskDropout(RuleContext& node) {
  sameAsInput(node);
  node.setOutput(1, DataType::UInt32, {ceilDiv(node.input(0).elementCount(), bitsOf(DataType::UInt32))});
}

/// Sequence first. Two flags choose which keys the new cache holds.
void decoderAttention(RuleContext& node) {
  constexpr size_t kKeyCache = 6;
  constexpr size_t kStaticKeys = 8;
  constexpr size_t kUsePast = 9;
  constexpr size_t kHasState = 10;
  const Dims& query = node.shape(0, 3);
  const Expr cached = node.hasInput(kKeyCache) ? node.shape(kKeyCache, 4)[2] : 0;
  const Expr isStatic = node.integer(kStaticKeys);
  const Expr length =
      select(logicalAnd(node.integer(kUsePast), node.integer(kHasState)), select(isStatic, cached, cached + query[0]),
             select(isStatic, node.shape(1, 3)[0], query[0]));
  const int64_t heads = node.positiveAttribute("num_heads");
  sameAsInput(node);
  for (const size_t cache : {1, 2}) {
    node.setOutput(cache, node.type(0), {query[1], heads, length, floorDiv(query[2], heads)});
  }
}

void attentionLstm(RuleContext& node) {
  const Dims& input = node.shape(0, 3);
  const Dims& recurrence = node.shape(2, 3);
  node.setOutput(0, node.type(0), {input[0], recurrence[0], input[1], recurrence[2]});
  for (const size_t state : {1, 2}) node.setOutput(state, node.type(0), {recurrence[0], input[1], recurrence[2]});
}

void wordConvEmbedding(RuleContext& node) {
  node.setOutput(0, node.type(1), {node.shape(0, 2)[0], node.shape(1, 4)[0]});
}

void quantizeWithOrder(RuleContext& node) { node.setOutput(0, DataType::Int8, node.shape(0)); }

void dequantizeWithOrder(RuleContext& node) {
  node.setOutput(0, node.typeAttribute("to", DataType::Float32), node.shape(0));
}

/// The input times the matrix in input `kWeight`.
template <size_t kWeight>
void orderedProjection(RuleContext& node) {
  Dims shape = node.shape(0, 1, limits::kRank);
  shape.back() = node.shape(kWeight, 2, 3).back();
  node.setOutput(0, node.type(0), shape);
}

constexpr OperatorRule kLegacyRules[] = {
    {"Affine", sameAsInput},
    {"Crop", crop},
    {"ImageScaler", sameAsInput},
    {"ParametricSoftplus", sameAsInput},
    {"Scale", sameAsInput},
    {"ScaledTanh", sameAsInput},
    {"AttnLSTM", attentionLstm, kMicrosoftDomain},
    {"BitmaskBiasDropout", bitmaskDropout, kMicrosoftDomain},
    {"BitmaskDropout", bitmaskDropout, kMicrosoftDomain},
    {"DecoderAttention", decoderAttention, kMicrosoftDomain},
    {"DequantizeWithOrder", dequantizeWithOrder, kMicrosoftDomain},
    {"QOrderedAttention", orderedProjection<7>, kMicrosoftDomain},
    {"QOrderedGelu", sameAsInput, kMicrosoftDomain},
    {"QOrderedLayerNormalization", sameAsInput, kMicrosoftDomain},
    {"QOrderedLongformerAttention", sameAsInput, kMicrosoftDomain},
    {"QOrderedMatMul", orderedProjection<2>, kMicrosoftDomain},
    {"QuantizeWithOrder", quantizeWithOrder, kMicrosoftDomain},
    {"WordConvEmbedding", wordConvEmbedding, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> legacyRules() { return kLegacyRules; }

}  // namespace memplan
