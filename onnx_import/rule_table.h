#pragma once

#include "onnx_import/rule_context.h"

namespace memplan {

/// Sets every output of one operator, for all its opsets. Where it can, it also tracks elements and their range.
struct OperatorRule {
  std::string_view name;
  void (*infer)(RuleContext& node);
  std::string_view domain;  ///< Empty for the standard operators.
};

constexpr std::string_view kMicrosoftDomain = "com.microsoft";
constexpr std::string_view kBlockedDomain = "com.microsoft.nchwc";
constexpr std::string_view kMlDomain = "ai.onnx.ml";

// One table for each file in rules/.
llvm::ArrayRef<OperatorRule> attentionRules();
llvm::ArrayRef<OperatorRule> blockedRules();
llvm::ArrayRef<OperatorRule> classicalMlRules();
llvm::ArrayRef<OperatorRule> convolutionRules();
llvm::ArrayRef<OperatorRule> einsumRules();
llvm::ArrayRef<OperatorRule> elementwiseRules();
llvm::ArrayRef<OperatorRule> fusedRules();
llvm::ArrayRef<OperatorRule> generatorRules();
llvm::ArrayRef<OperatorRule> indexingRules();
llvm::ArrayRef<OperatorRule> layoutRules();
llvm::ArrayRef<OperatorRule> legacyRules();
llvm::ArrayRef<OperatorRule> lossRules();
llvm::ArrayRef<OperatorRule> matrixRules();
llvm::ArrayRef<OperatorRule> normalizationRules();
llvm::ArrayRef<OperatorRule> poolingRules();
llvm::ArrayRef<OperatorRule> positionRules();
llvm::ArrayRef<OperatorRule> quantizationRules();
llvm::ArrayRef<OperatorRule> recurrentRules();
llvm::ArrayRef<OperatorRule> reductionRules();
llvm::ArrayRef<OperatorRule> resamplingRules();
llvm::ArrayRef<OperatorRule> selectionRules();
llvm::ArrayRef<OperatorRule> sequenceRules();
llvm::ArrayRef<OperatorRule> signalRules();
llvm::ArrayRef<OperatorRule> slicingRules();
llvm::ArrayRef<OperatorRule> stringRules();

/// Every table, joined. Operators with subgraphs are the driver's, and are not here.
const std::vector<OperatorRule>& allRules();
const OperatorRule* findRule(std::string_view domain, std::string_view name);

/// The first output is the first input's type and shape, with other elements.
void sameAsInput(RuleContext& node);

}  // namespace memplan
