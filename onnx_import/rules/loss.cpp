#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// Scores are [batch, classes, ...], and labels are the same without the classes.
void classificationLoss(RuleContext& node) {
  const Dims& scores = node.shape(0, 2, limits::kRank);
  const Dims& labels = node.shape(1, scores.size() - 1);
  node.setOutput(0, node.type(0), node.textAttribute("reduction", "mean") == "none" ? labels : Dims());
  node.setOutput(1, node.type(0), scores);
}

constexpr OperatorRule kLossRules[] = {
    {"NegativeLogLikelihoodLoss", classificationLoss},
    {"SoftmaxCrossEntropyLoss", classificationLoss},
};

}  // namespace

llvm::ArrayRef<OperatorRule> lossRules() { return kLossRules; }

}  // namespace memplan
