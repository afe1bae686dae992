#include "cost_models/kernels/limit_list.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/expr_node.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr int64_t kMostCountable = INT32_MAX;

/// A count as a number times a formula, which is null for a constant.
std::pair<int64_t, const ExprNode*> splitMultiple(Expr count) {
  if (count.isConstant()) return {count.value(), nullptr};
  const ExprNode* scaled = match(count, Op::Sum);
  if (scaled == nullptr || scaled->operands.size() != 1 || scaled->constant != 0 || scaled->coefficients[0] < 0)
    return {1, count.node()};
  return {scaled->coefficients[0], scaled->operands[0].node()};
}

}  // namespace

void LimitList::require(Expr guard, Expr condition, const Node& node, std::string what) {
  if (condition.isDataDependent()) return;
  const Expr holds = logicalOr(logicalNot(guard), condition);
  if (holds == 1 || llvm::any_of(limits_, [&](const Requirement& kept) { return kept.condition == holds; })) return;
  limits_.push_back({holds, node.name, node.op, std::move(what)});
}

void LimitList::requireCountable(Expr guard, const Value& tensor, std::string_view tensorName, const Node& node) {
  if (tensor.form != Value::Form::Tensor) return;
  const Expr count = Value{.type = DataType::UInt8, .shape = tensor.shape}.bytes() * guard;
  if (count.bounds().hi <= kMostCountable) return;
  const auto [multiple, formula] = splitMultiple(count);
  const auto found = largest_.find(formula);
  if (found != largest_.end() && found->second.multiple >= multiple) return;
  const Expr holds = lessEqual(count, kMostCountable);
  if (holds == 1) return;
  const size_t place = found != largest_.end() ? found->second.limit : limits_.size();
  if (place == limits_.size()) limits_.emplace_back();
  limits_[place] = {holds, node.name, node.op,
                    fmt::format("tensor {} {} 2^31 elements or more, and the kernel is not known to be safe past that",
                                quote(tensorName), tensor.hasExactShape() ? "has" : "may have")};
  largest_[formula] = {multiple, place};
}

}  // namespace memplan
