#include "onnx_import/declared_shapes.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/expr_printer.h"
#include "core/text.h"

namespace memplan {
namespace {

bool contradictsDeclaration(const Tensor& tensor) {
  if (!tensor.declared || tensor.origin != Tensor::Origin::Computed || tensor.form != Value::Form::Tensor) return false;
  // Some writers give an empty shape where they mean an unknown one.
  if (tensor.declared->size() != tensor.rank()) return !tensor.declared->empty();
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    const auto& declared = (*tensor.declared)[axis].size;
    if (declared && !tensor.shape[axis].isDataDependent() && equal(tensor.shape[axis], *declared) != 1) return true;
  }
  return false;
}

bool holdsOldSize(const Node& node, const Graph& original, const Graph& resized) {
  const TensorId sizes = node.op == "Reshape" ? node.input(1) : node.op == "Resize" ? node.input(3) : kNoTensor;
  if (sizes == kNoTensor || std::max(sizes, node.input(0)) >= resized.tensors.size()) return false;
  const Dims& before = original.tensors[node.input(0)].shape;
  const Dims& after = resized.tensors[node.input(0)].shape;
  const auto& target = resized.tensors[sizes].elements;
  if (before == after || before.size() != after.size() || !target || target != original.tensors[sizes].elements) {
    return false;
  }
  if (node.op == "Resize") return true;
  if (llvm::any_of(resized.requirements, [&](const Requirement& r) { return r.node == node.name; })) return true;
  for (size_t axis = 0; axis < std::min(before.size(), target->size()); ++axis) {
    if (before[axis] != after[axis] && (*target)[axis] == before[axis]) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> checkDeclaredShapes(const Graph& graph) {
  const auto first = llvm::find_if(graph.tensors, contradictsDeclaration);
  if (first == graph.tensors.end()) return std::nullopt;
  std::vector<std::string> declared;
  for (const DeclaredDim& dim : *first->declared) {
    declared.push_back(dim.size ? std::to_string(*dim.size) : dim.name.empty() ? "?" : dim.name);
  }
  const auto others = llvm::count_if(graph.tensors, contradictsDeclaration) - 1;
  return fmt::format("the file declares {} as [{}], but it is {}{}; the derived shapes are used", quote(first->name),
                     printable(join(declared, ", ")), printable(ExprPrinter().print(first->shape)),
                     others > 0 ? fmt::format(", and {} more declarations are wrong", others) : "");
}

void redeclareShapes(Graph& graph) {
  ExprPrinter printer;
  for (Tensor& tensor : graph.tensors) {
    if (!tensor.declared) continue;
    if (tensor.declared->size() != tensor.rank()) tensor.declared = DeclaredShape(tensor.rank());
    for (size_t axis = 0; axis < tensor.rank(); ++axis) {
      DeclaredDim& dim = (*tensor.declared)[axis];
      const Expr size = tensor.shape[axis];
      if (!dim.size || size.isConstant()) {
        if (dim.size) dim.size = size.value();
        continue;
      }
      // An export with dynamic axes names its inputs' dimensions, and need not name any other.
      dim = {.name = tensor.origin == Tensor::Origin::Input ? printer.print(size) : ""};
    }
  }
}

std::vector<const Node*> findBakedSizes(const Graph& original, const Graph& resized) {
  std::vector<const Node*> baked;
  // Up to the first subgraph, both graphs number their tensors alike.
  for (const Node& node : original.main.nodes) {
    if (!node.blocks.empty()) break;
    if (holdsOldSize(node, original, resized)) baked.push_back(&node);
  }
  return baked;
}

}  // namespace memplan
