// A model plans without its external data, unless a shape depends on some. That must not pass for a size which only
// the data decides: the user would be asked for a bound, or given a loose one, when a file is all that is missing.
#include <fmt/core.h>

#include "core/envelope.h"
#include "core/error.h"
#include "core/text.h"
#include "onnx_import/inference.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

bool hasKnownElements(const Value& value) {
  return value.elements && llvm::none_of(*value.elements, [](Expr element) { return element.isDataDependent(); });
}

}  // namespace

/// No `outputs` means that the rule gave up.
void Inference::blameUnreadWeight(const Node& node, llvm::ArrayRef<std::optional<Value>> outputs) const {
  if (unreadWeightBehind_.empty() || (findRule(node.domain, node.op) == nullptr && node.blocks.empty())) return;
  // Sizes that come from an input are not the weight's doing.
  Dims inherited;
  for (const TensorId input : node.inputs) {
    if (input != kNoTensor) llvm::append_range(inherited, tensors_[input].shape);
  }
  const auto isInherited = [&](int symbol) {
    return llvm::any_of(inherited, [&](Expr size) { return llvm::is_contained(symbolsOf(size), symbol); });
  };
  bool isOpen = outputs.empty();
  bool isUnbounded = false;
  for (const std::optional<Value>& output : outputs) {
    if (!output) continue;
    for (const Expr size : output->shape) {
      if (!size.isDataDependent()) continue;
      const auto isNew = [&](int symbol) { return pool_.symbol(symbol).dataDependent && !isInherited(symbol); };
      if (llvm::none_of(symbolsOf(size), isNew)) continue;
      isOpen = true;
      isUnbounded = isUnbounded || !upperEnvelope(size);
    }
  }
  for (const TensorId input : node.inputs) {
    const auto behind = unreadWeightBehind_.find(input);
    // A float, such as the threshold of an NMS, is needed only where nothing else gives a bound.
    if (behind == unreadWeightBehind_.end() || !(isInteger(tensors_[input].type) ? isOpen : isUnbounded)) continue;
    throw BadInput(fmt::format("node {} ({}): its shape depends on the weight {}, whose external data {}",
                               quote(node.name), printable(node.op), quote(behind->second->name),
                               behind->second->whyUnread));
  }
}

void Inference::traceUnreadWeights(const Node& node) {
  if (unreadWeightBehind_.empty()) return;
  const SourceWeight* weight = nullptr;
  for (const TensorId input : node.inputs) {
    if (const auto behind = unreadWeightBehind_.find(input); behind != unreadWeightBehind_.end()) {
      weight = behind->second;
    } else if (input != kNoTensor && !hasKnownElements(tensors_[input])) {
      return;
    }
  }
  for (const TensorId output : node.outputs) {
    if (weight != nullptr && output != kNoTensor && !hasKnownElements(tensors_[output])) {
      unreadWeightBehind_[output] = weight;
    }
  }
}

}  // namespace memplan
