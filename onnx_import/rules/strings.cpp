#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

void stringConcat(RuleContext& node) {
  node.setOutput(0, DataType::String, node.broadcast(node.shape(0), node.shape(1)));
}

void regexFullMatch(RuleContext& node) { node.setOutput(0, DataType::Bool, node.shape(0)); }

void stringNormalizer(RuleContext& node) {
  Dims shape = node.shape(0, 1, 2);
  // If every word is a stop word, one empty string is left.
  if (node.findAttribute("stopwords") != nullptr) shape.back() = node.dataDependent(1, maximum(shape.back(), 1));
  node.setOutput(0, DataType::String, shape);
}

void splitIntoTokens(RuleContext& node) {
  const int64_t splits = node.intAttribute("maxsplit", -1);
  Dims shape = node.shape(0);
  shape.push_back(node.dataDependent(0, splits >= 0 ? std::optional(Expr(splits) + 1) : std::nullopt));
  node.setOutput(1, DataType::Int64, node.shape(0)).range = {0, shape.back()};
  node.setOutput(0, DataType::String, shape);
}

void tfIdfVectorizer(RuleContext& node) {
  Dims shape = node.shape(0, 0, 2);
  Expr last = -1;
  for (const int64_t index : node.attribute("ngram_indexes").integers) last = maximum(last, index);
  if (!shape.empty()) shape.pop_back();
  shape.push_back(last + 1);
  node.setOutput(0, DataType::Float32, shape);
}

void murmurHash3(RuleContext& node) {
  node.setOutput(0, node.flag("positive", true) ? DataType::UInt32 : DataType::Int32, node.shape(0));
}

constexpr OperatorRule kStringRules[] = {
    {"RegexFullMatch", regexFullMatch},
    {"StringConcat", stringConcat},
    {"StringNormalizer", stringNormalizer},
    {"StringSplit", splitIntoTokens},
    {"TfIdfVectorizer", tfIdfVectorizer},
    {"MurmurHash3", murmurHash3, kMicrosoftDomain},
    {"Tokenizer", splitIntoTokens, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> stringRules() { return kStringRules; }

}  // namespace memplan
