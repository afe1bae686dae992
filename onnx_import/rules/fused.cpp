#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

// Activations and sums that an optimiser has fused, and the copies that it inserts.

void biased(RuleContext& node) {
  if (node.hasInput(1)) {
    node.requireEqual(node.shape(0, 1, limits::kRank).back(), node.shape(1, 1)[0],
                      "its input's last size and its bias's must be equal");
  }
  sameAsInput(node);
}

/// One half of the last axis gates the other.
void gateHalves(RuleContext& node) {
  Dims shape = node.shape(0, 1, limits::kRank);
  shape.back() = floorDiv(shape.back(), 2);
  node.setOutput(0, node.type(0), shape);
}

void swiGlu(RuleContext& node) { (node.hasInput(1) ? sameAsInput : gateHalves)(node); }

void biasDropout(RuleContext& node) {
  sameAsInput(node);
  node.setOutput(1, DataType::Bool, node.shape(0));
}

void complexMul(RuleContext& node) { node.setOutput(0, node.type(0), node.broadcast(node.shape(0), node.shape(1))); }

void nGramRepeatBlock(RuleContext& node) { node.setOutput(0, node.type(1), node.shape(1)); }

void copy(RuleContext& node) { node.setOutput(0, node.anyInput(0)); }

constexpr OperatorRule kFusedRules[] = {
    {"GeGLU", sameAsInput},
    {"MemcpyFromHost", copy},
    {"MemcpyToHost", copy},
    {"SwiGLU", sameAsInput},
    {"BiasAdd", biased, kMicrosoftDomain},
    {"BiasDropout", biasDropout, kMicrosoftDomain},
    {"BiasGelu", biased, kMicrosoftDomain},
    {"BiasSoftmax", sameAsInput, kMicrosoftDomain},
    {"BiasSplitGelu", gateHalves, kMicrosoftDomain},
    {"ComplexMul", complexMul, kMicrosoftDomain},
    {"ComplexMulConj", complexMul, kMicrosoftDomain},
    {"FastGelu", biased, kMicrosoftDomain},
    {"GatedAdd", sameAsInput, kMicrosoftDomain},
    {"Gelu", sameAsInput, kMicrosoftDomain},
    {"MoE", sameAsInput, kMicrosoftDomain},
    {"NGramRepeatBlock", nGramRepeatBlock, kMicrosoftDomain},
    {"QMoE", sameAsInput, kMicrosoftDomain},
    {"QuickGelu", sameAsInput, kMicrosoftDomain},
    {"ScaledSiLU", sameAsInput, kMicrosoftDomain},
    {"SwiGLU", swiGlu, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> fusedRules() { return kFusedRules; }

}  // namespace memplan
