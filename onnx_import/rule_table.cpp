#include "onnx_import/rule_table.h"

#include <unordered_map>

namespace memplan {

const std::vector<OperatorRule>& allRules() {
  static const std::vector<OperatorRule> rules = [] {
    std::vector<OperatorRule> joined;
    for (const auto table : {
             attentionRules,   blockedRules,      classicalMlRules, convolutionRules,   einsumRules,
             elementwiseRules, fusedRules,        generatorRules,   indexingRules,      layoutRules,
             legacyRules,      lossRules,         matrixRules,      normalizationRules, poolingRules,
             positionRules,    quantizationRules, recurrentRules,   reductionRules,     resamplingRules,
             selectionRules,   sequenceRules,     signalRules,      slicingRules,       stringRules,
         }) {
      llvm::append_range(joined, table());
    }
    return joined;
  }();
  return rules;
}

const OperatorRule* findRule(std::string_view domain, std::string_view name) {
  static const auto byName = [] {
    std::unordered_multimap<std::string_view, const OperatorRule*> index;
    for (const OperatorRule& rule : allRules()) index.emplace(rule.name, &rule);
    return index;
  }();
  for (auto [entry, end] = byName.equal_range(name); entry != end; ++entry) {
    if (entry->second->domain == domain) return entry->second;
  }
  return nullptr;
}

void sameAsInput(RuleContext& node) { node.setOutput(0, node.type(0), node.shape(0)); }

}  // namespace memplan
