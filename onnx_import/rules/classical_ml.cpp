#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// The length of a list attribute of any type; 0 if it is missing.
int64_t lengthOf(const RuleContext& node, std::string_view name) {
  const Attribute* list = node.findAttribute(name);
  return list == nullptr ? 0 : static_cast<int64_t>(list->integers.size() + list->reals.size() + list->texts.size());
}

/// A vector is one sample.
Expr sampleCount(const RuleContext& node) {
  const Dims& input = node.shape(0, 1, limits::kRank);
  return input.size() == 1 ? 1 : input[0];
}

int64_t labelCount(const RuleContext& node) {
  return std::max({lengthOf(node, "classlabels_strings"), lengthOf(node, "classlabels_ints"),
                   lengthOf(node, "classlabels_int64s")});
}

void classify(RuleContext& node, Expr scoresPerSample) {
  node.setOutput(0, lengthOf(node, "classlabels_strings") > 0 ? DataType::String : DataType::Int64,
                 {sampleCount(node)});
  node.setOutput(1, DataType::Float32, {sampleCount(node), scoresPerSample});
}

void treeEnsembleClassifier(RuleContext& node) { classify(node, labelCount(node)); }

void linearClassifier(RuleContext& node) {
  const int64_t intercepts = lengthOf(node, "intercepts");
  classify(node, intercepts == 1 && labelCount(node) == 2 ? 2 : intercepts);
}

void svmClassifier(RuleContext& node) {
  const int64_t classes = labelCount(node);
  // With support vectors but no probabilities, it scores each pair of classes.
  const bool byPairs = lengthOf(node, "vectors_per_class") > 0 && lengthOf(node, "prob_a") == 0;
  classify(node, byPairs ? (classes > 2 ? classes * (classes - 1) / 2 : 2) : classes);
}

void regressor(RuleContext& node) {
  const int64_t targets = node.positiveAttribute("n_targets", node.intAttribute("targets", 1));
  node.setOutput(0, node.op() == "TreeEnsemble" ? node.type(0) : DataType::Float32, {sampleCount(node), targets});
}

void toFloats(RuleContext& node) { node.setOutput(0, DataType::Float32, node.shape(0)); }

void arrayFeatureExtractor(RuleContext& node) {
  Dims shape = node.shape(0, 1, limits::kRank);
  shape.back() = node.input(1).elementCount();
  // The specification keeps a vector's rank; ONNX Runtime makes it one row.
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  node.setOutput(0, node.type(0), shape);
}

void categoryMapper(RuleContext& node) {
  node.setOutput(0, node.type(0) == DataType::String ? DataType::Int64 : DataType::String, node.shape(0));
}

void labelEncoder(RuleContext& node) {
  if (node.opset() < 2) return categoryMapper(node);
  DataType type = DataType::Int64;
  if (lengthOf(node, "values_strings") > 0) type = DataType::String;
  if (lengthOf(node, "values_floats") > 0) type = DataType::Float32;
  if (const Attribute* values = node.findAttribute("values_tensor"); values != nullptr && values->tensor)
    type = values->tensor->type;
  node.setOutput(0, type, node.shape(0));
}

void oneHotEncoder(RuleContext& node) {
  Dims shape = node.shape(0);
  shape.push_back(lengthOf(node, "cats_int64s") + lengthOf(node, "cats_strings"));
  node.setOutput(0, DataType::Float32, shape);
}

void featureVectorizer(RuleContext& node) {
  const auto& widths = node.attribute("inputdimensions").integers;
  node.setOutput(0, DataType::Float32, {sampleCount(node), sum(Dims(widths.begin(), widths.end()))});
}

/// A list of maps on the host. It holds the scores that it was given, and is counted as those.
void zipMap(RuleContext& node) { sameAsInput(node); }

constexpr OperatorRule kClassicalMlRules[] = {
    {"ArrayFeatureExtractor", arrayFeatureExtractor, kMlDomain},
    {"Binarizer", sameAsInput, kMlDomain},
    {"CategoryMapper", categoryMapper, kMlDomain},
    {"FeatureVectorizer", featureVectorizer, kMlDomain},
    {"Imputer", sameAsInput, kMlDomain},
    {"LabelEncoder", labelEncoder, kMlDomain},
    {"LinearClassifier", linearClassifier, kMlDomain},
    {"LinearRegressor", regressor, kMlDomain},
    {"Normalizer", toFloats, kMlDomain},
    {"OneHotEncoder", oneHotEncoder, kMlDomain},
    {"Scaler", toFloats, kMlDomain},
    {"SVMClassifier", svmClassifier, kMlDomain},
    {"SVMRegressor", regressor, kMlDomain},
    {"TreeEnsemble", regressor, kMlDomain},
    {"TreeEnsembleClassifier", treeEnsembleClassifier, kMlDomain},
    {"TreeEnsembleRegressor", regressor, kMlDomain},
    {"ZipMap", zipMap, kMlDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> classicalMlRules() { return kClassicalMlRules; }

}  // namespace memplan
