#include "onnx_import/rebatching.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {

Rebatching::Rebatching(const Graph& original) {
  // Other formulas belong to the original's pool, and cannot be compared with ours.
  for (const Tensor& tensor : original.tensors) {
    if (llvm::all_of(tensor.shape, [](Expr size) { return size.isConstant(); }))
      originalShapes_.try_emplace(tensor.name, tensor.shape);
  }
}

std::optional<size_t> Rebatching::sizesSlot(const Node& node) {
  if (!node.domain.empty() || (node.op != "Reshape" && node.op != "Resize") || node.attribute("axes") != nullptr)
    return std::nullopt;
  const size_t slot = node.op == "Reshape" ? 1 : 3;
  return node.input(0) != kNoTensor && node.input(slot) != kNoTensor ? std::optional(slot) : std::nullopt;
}

std::optional<Tensor> Rebatching::rebatch(const Node& node, const Tensor& data, const Tensor& sizes) {
  const Dims before = originalShapes_.lookup(data.name);
  if (sizes.origin != Tensor::Origin::Weight || !sizes.elements || sizes.elements->empty() || before.empty())
    return std::nullopt;
  const bool onlyOutermostChanged = data.rank() == before.size() && data.shape.front() != before.front() &&
                                    std::equal(before.begin() + 1, before.end(), data.shape.begin() + 1);
  // A size of 0 or -1 follows the input by itself.
  const Expr outermost = sizes.elements->front();
  if (!onlyOutermostChanged || before.front() == 0 || outermost.bounds().lo < 1) return std::nullopt;
  const Expr scaled = outermost * data.shape.front();
  if (floorMod(scaled, before.front()) != 0) return std::nullopt;
  Tensor rebatched = sizes;
  rebatched.elements->front() = floorDiv(scaled, before.front());
  rebatched.range.reset();
  nodes_.insert(node.name);
  return rebatched;
}

}  // namespace memplan
