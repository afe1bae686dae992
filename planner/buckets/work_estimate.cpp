#include "planner/buckets/work_estimate.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <map>

namespace memplan {
namespace {

/// The product of the sizes of all the equation's letters; empty where it has an ellipsis.
std::optional<Expr> einsumWork(const Graph& graph, const Node& node) {
  const Attribute* equation = node.attribute("equation");
  if (equation == nullptr || equation->text.find('.') != std::string::npos) return std::nullopt;
  std::map<char, Expr> sizes;
  size_t input = 0;
  size_t axis = 0;
  for (const char letter : equation->text.substr(0, equation->text.find('-'))) {
    if (letter == ',') ++input, axis = 0;
    if (llvm::isAlpha(letter)) sizes.emplace(letter, graph.tensors[node.input(input)].boundedShape()[axis++]);
  }
  Expr work = 1;
  for (const auto& [letter, size] : sizes) work = work * size;
  return work;
}

Expr nodeWork(const Graph& graph, const Node& node) {
  const auto shapeOf = [&](TensorId tensor) {
    return tensor == kNoTensor ? Dims() : graph.tensors[tensor].boundedShape();
  };
  const auto isOneOf = [&](std::initializer_list<std::string_view> ops) { return llvm::is_contained(ops, node.op); };
  const auto written = llvm::find_if(node.outputs, [](TensorId output) { return output != kNoTensor; });
  if (written == node.outputs.end()) return 0;
  const Expr elements = product(shapeOf(*written));
  const Dims first = shapeOf(node.input(0));
  const Dims second = shapeOf(node.input(node.op.starts_with("QLinear") ? 3 : 1));
  if (first.empty()) return elements;

  if (node.op.find("MatMul") != std::string::npos) return elements * first.back();
  if (isOneOf({"Gemm", "FusedGemm"}))
    return elements * (node.integerAttribute("transA", 0) != 0 ? first[0] : first.back());
  if (node.op.find("Conv") != std::string::npos && second.size() > 2) {
    const Expr perElement = product(llvm::makeArrayRef(second).drop_front());
    return (node.op == "ConvTranspose" ? product(first) : elements) * perElement;
  }
  if (node.op == "Einsum") return einsumWork(graph, node).value_or(elements);
  if (node.op.ends_with("Attention") && first.size() >= 3) {
    const Dims& keys = second.size() >= 3 && second.size() <= 4 ? second : first;
    return 2 * elements * keys[keys.size() - 2];
  }
  if (isOneOf({"LSTM", "GRU", "RNN"}) && first.size() == 3)
    return first[0] * first[1] * (product(second) + product(shapeOf(node.input(2))));
  return isOneOf({"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}) ? 0 : elements;
}

}  // namespace

Expr estimateWork(const Graph& graph) {
  std::vector<Expr> terms = {1};
  forEachBlock(graph.main, [&](const Block& block) {
    for (const Node& node : block.nodes) terms.push_back(nodeWork(graph, node) * block.guard);
  });
  return sum(terms);
}

}  // namespace memplan
