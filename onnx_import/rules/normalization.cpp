#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

void requireScalePerChannel(RuleContext& node) {
  const Dims& input = node.shape(0, 1, limits::kRank);
  node.requireEqual(input.size() > 1 ? input[1] : 1, node.shape(1, 1, limits::kRank)[0],
                    "its input's channels and its scale's must be equal");
}

void batchNormalization(RuleContext& node) {
  requireScalePerChannel(node);
  sameAsInput(node);
  for (size_t i = 1; i < node.outputCount(); ++i) node.setOutput(i, node.type(3), node.shape(3));
}

void instanceNormalization(RuleContext& node) {
  node.shape(0, 3, limits::kRank);
  requireScalePerChannel(node);
  sameAsInput(node);
}

/// The outputs after the first are statistics, one for each normalised slice.
void normalizeLayer(RuleContext& node, DataType outputType) {
  const Dims& input = node.shape(0);
  const size_t axis = node.axisAttribute("axis", -1, input.size());
  Expr broadcasts = 1;
  for (const auto [scale, size] : llvm::zip(llvm::reverse(node.shape(1)), llvm::reverse(input))) {
    broadcasts = logicalAnd(broadcasts, logicalOr(equal(scale, 1), equal(scale, size)));
  }
  // ONNX Runtime also takes a scale of any shape that has one element for each of a slice's.
  const Expr sameCount = equal(node.input(1).elementCount(), product(llvm::makeArrayRef(input).drop_front(axis)));
  node.require(logicalOr(broadcasts, sameCount), "its scale must broadcast to its input");
  node.setOutput(0, outputType, input);
  Dims statistics = input;
  std::fill(statistics.begin() + axis, statistics.end(), 1);
  for (size_t i = 1; i < node.outputCount(); ++i) {
    node.setOutput(i, node.typeAttribute("stash_type", DataType::Float32), statistics);
  }
}

void layerNormalization(RuleContext& node) { normalizeLayer(node, node.type(0)); }

void rmsNormalization(RuleContext& node) { normalizeLayer(node, node.type(1)); }

void skipLayerNormalization(RuleContext& node) {
  const Dims& input = node.shape(0, 2, 3);
  node.requireEqual(input.back(), node.shape(2, 1)[0], "its input's hidden size and its scale's must be equal");
  Dims statistics = input;
  statistics.back() = 1;
  sameAsInput(node);
  node.setOutput(1, DataType::Float32, statistics);
  node.setOutput(2, DataType::Float32, statistics);
  node.setOutput(3, node.type(0), input);
}

void skipGroupNorm(RuleContext& node) {
  sameAsInput(node);
  node.setOutput(1, node.type(0), node.shape(0));
}

void embedLayerNormalization(RuleContext& node) {
  constexpr size_t kPositionIds = 8;
  const Dims& ids = node.shape(0, 2);
  const bool quantized = node.op() == "QEmbedLayerNormalization";
  if (quantized || !node.hasInput(kPositionIds)) {
    node.require(lessEqual(ids[1], node.shape(3, 2)[0]), "the sequence must fit in its position table");
  }
  const DataType type = quantized ? DataType::Float32 : node.type(2);
  const Dims embedded = {ids[0], ids[1], node.shape(2, 2)[1]};
  node.setOutput(0, type, embedded);
  node.setOutput(1, DataType::Int32, {ids[0]}).range = {0, ids[1]};
  node.setOutput(2, type, embedded);
}

constexpr OperatorRule kNormalizationRules[] = {
    {"BatchNormalization", batchNormalization},
    {"GroupNormalization", sameAsInput},
    {"InstanceNormalization", instanceNormalization},
    {"LayerNormalization", layerNormalization},
    {"LpNormalization", sameAsInput},
    {"LRN", sameAsInput},
    {"MeanVarianceNormalization", sameAsInput},
    {"RMSNormalization", rmsNormalization},
    {"SimplifiedLayerNormalization", rmsNormalization},
    {"EmbedLayerNormalization", embedLayerNormalization, kMicrosoftDomain},
    {"GatedRMSNorm", sameAsInput, kMicrosoftDomain},
    {"GroupNorm", sameAsInput, kMicrosoftDomain},
    {"QEmbedLayerNormalization", embedLayerNormalization, kMicrosoftDomain},
    {"SkipGroupNorm", skipGroupNorm, kMicrosoftDomain},
    {"SkipLayerNormalization", skipLayerNormalization, kMicrosoftDomain},
    {"SkipSimplifiedLayerNormalization", skipLayerNormalization, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> normalizationRules() { return kNormalizationRules; }

}  // namespace memplan
