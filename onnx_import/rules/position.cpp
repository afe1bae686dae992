#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

Expr sequenceLength(const RuleContext& node) {
  const Dims& input = node.shape(0, 3, 4);
  return input[input.size() - 2];
}

/// `ahead` is how far the kernel counts on from each position id.
void requireCachedPositions(RuleContext& node, size_t idsIndex, size_t cacheIndex, Expr ahead) {
  constexpr std::string_view kWhat = "the sequence must fit in its rotary cache";
  const Expr cached = node.shape(cacheIndex, 2)[0];
  if (!node.flag("is_packed_batching")) node.require(lessEqual(sequenceLength(node), cached), kWhat);
  const Value& ids = node.input(idsIndex);
  if (!isInteger(ids.type)) RuleContext::malformed("its position ids must be integers");
  if (ids.elements) {
    for (const Expr id : *ids.elements) node.require(less(id + ahead, cached), kWhat);
  } else if (ids.range && ids.range->attained) {
    node.require(logicalOr(equal(ids.elementCount(), 0), less(ids.range->hi + ahead, cached)), kWhat);
  }
}

void rotaryEmbedding(RuleContext& node) {
  if (node.hasInput(3)) requireCachedPositions(node, 3, 1, 0);
  sameAsInput(node);
}

void microsoftRotaryEmbedding(RuleContext& node) {
  // A lone id is where the sequence starts.
  requireCachedPositions(node, 1, 2, node.shape(1).size() < 2 ? sequenceLength(node) - 1 : 0);
  sameAsInput(node);
}

void gemmaRotaryEmbedding(RuleContext& node) {
  node.setOutput(0, node.type(1), node.shape(1));
  node.setOutput(1, node.type(3), node.shape(3));
}

void relativePositionBias(RuleContext& node) {
  node.setOutput(0, node.type(0), {1, node.shape(0, 2)[1], node.integer(1), node.integer(2)});
}

void gatedRelativePositionBias(RuleContext& node) {
  constexpr size_t kTokenOffsets = 6;
  const Dims& tokens = node.hasInput(kTokenOffsets) ? node.shape(kTokenOffsets, 2) : node.shape(0, 3);
  node.setOutput(0, node.type(0), {tokens[0], node.positiveAttribute("num_heads"), tokens[1], tokens[1]});
}

constexpr OperatorRule kPositionRules[] = {
    {"RotaryEmbedding", rotaryEmbedding},
    {"GatedRelativePositionBias", gatedRelativePositionBias, kMicrosoftDomain},
    {"GemmaRotaryEmbedding", gemmaRotaryEmbedding, kMicrosoftDomain},
    {"MRotaryEmbedding", sameAsInput, kMicrosoftDomain},
    {"RelativePositionBias", relativePositionBias, kMicrosoftDomain},
    {"RotaryEmbedding", microsoftRotaryEmbedding, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> positionRules() { return kPositionRules; }

}  // namespace memplan
