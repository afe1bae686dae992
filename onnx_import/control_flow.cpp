// If, and the cases that a model splits into where its branches differ in rank.
#include <fmt/core.h>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "onnx_import/inference.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

bool canMerge(const Value& a, const Value& b) {
  if (a.form != b.form) return false;
  return a.form == Value::Form::Tensor ? a.rank() == b.rank() : true;
}

Dims selectEach(Expr condition, const Dims& a, const Dims& b) {
  Dims result;
  for (size_t i = 0; i < a.size(); ++i) result.push_back(select(condition, a[i], b[i]));
  return result;
}

/// `a` where `condition` holds, else `b`.
Value merge(Expr condition, Value a, Value b, RuleHost& host) {
  if (!a.items.empty() && std::equal(a.items.begin(), a.items.end(), b.items.begin(), b.items.end(), canMerge)) {
    for (size_t i = 0; i < a.items.size(); ++i) a.items[i] = merge(condition, a.items[i], b.items[i], host);
    return a;
  }
  a = withUniformItems(std::move(a), host);
  b = withUniformItems(std::move(b), host);
  padToRank(a, b.rank());
  padToRank(b, a.rank());
  Value merged{.type = a.form == Value::Form::Absent ? b.type : a.type,
               .shape = selectEach(condition, a.shape, b.shape),
               .form = a.form == Value::Form::Absent ? b.form : a.form,
               .length = select(condition, a.length, b.length)};
  if (a.elements && b.elements && a.shape == b.shape && (isInteger(a.type) || a.elements == b.elements)) {
    merged.elements = selectEach(condition, *a.elements, *b.elements);
  }
  if (const auto first = rangeOf(a), second = rangeOf(b); first && second) {
    merged.range = {minimum(first->lo, second->lo), maximum(first->hi, second->hi)};
  }
  return merged;
}

}  // namespace

const SourceGraph& Inference::subgraph(const SourceNode& source, std::string_view name) {
  for (const auto& [attribute, graph] : source.subgraphs) {
    if (attribute == name) return graph;
  }
  RuleContext::malformed(fmt::format("attribute {} is missing", quote(name)));
}

void Inference::recordCaptures(Node& node, TensorId firstInner) {
  std::set<TensorId> captured;
  const auto note = [&](llvm::ArrayRef<TensorId> tensors) {
    for (const TensorId tensor : tensors) {
      if (tensor < firstInner) captured.insert(tensor);
    }
  };
  for (const Block& block : node.blocks) {
    note(block.outputs);
    for (const Node& inner : block.nodes) {
      note(inner.inputs);
      note(inner.captured);
    }
  }
  node.captured.assign(captured.begin(), captured.end());
}

void Inference::inferIf(const SourceNode& source, Node& node, RuleContext& context) {
  Expr condition = context.integer(0);
  if (condition.bounds().lo < 0 || condition.bounds().hi > 1) condition = logicalNot(equal(condition, 0));
  const Expr reached = logicalAnd(guard_, case_.guard);
  if (logicalAnd(reached, condition) == 0) condition = 0;
  if (logicalAnd(reached, logicalNot(condition)) == 0) condition = 1;
  if (const auto chosen = case_.branches.find(&source); chosen != case_.branches.end() && !condition.isConstant()) {
    if (condition.isDataDependent()) {
      case_.certain = false;
    } else {
      case_.guard = logicalAnd(case_.guard, chosen->second ? condition : logicalNot(condition));
    }
    condition = chosen->second ? 1 : 0;
  }

  const bool byData = condition.isDataDependent();
  std::optional<NodeRejected> rejected;
  for (const bool isThen : {true, false}) {
    const Expr taken = isThen ? condition : logicalNot(condition);
    if (taken == 0) continue;
    const Mark before = mark();
    try {
      const SourceGraph& branch = subgraph(source, isThen ? "then_branch" : "else_branch");
      if (branch.outputs.size() < context.outputCount()) RuleContext::malformed("a branch has too few outputs");
      node.blocks.push_back(inferSubgraph(branch, {}, byData ? 1 : taken, !byData));
    } catch (const NodeRejected& rejection) {
      if (condition.isConstant() || rejected) throw;
      rollBack(before);
      rejected = rejection;
      const Requirement& cause = rejection.requirement;
      require(logicalNot(taken), {.name = cause.node, .op = cause.op}, cause.what);
    }
  }

  for (size_t i = 0; i < context.outputCount(); ++i) {
    const Value& first = tensors_[node.blocks.front().outputs[i]];
    const Value& second = tensors_[node.blocks.back().outputs[i]];
    if (!canMerge(first, second)) throw NeedsCases{&source};
    context.setOutput(i, node.blocks.size() == 1 ? first : merge(condition, first, second, *this));
  }
}

void Inference::inferCases(const SourceGraph& source, Block& main) {
  const auto declared = scopes_.back().declared;
  std::vector<Case> pending(1);
  std::vector<Block> accepted;
  std::optional<Requirement> firstRejection;
  for (size_t tried = 0; !pending.empty(); ++tried) {
    if (tried > 2 * limits::kRankCases) {
      throw Undecided(fmt::format("its branches differ in rank in over {} ways; settle some with --value or --shape",
                                  limits::kRankCases));
    }
    const Case attempt = case_ = pending.back();
    pending.pop_back();
    const Mark before = mark();
    scopes_.resize(1);
    scopes_.push_back({.declared = declared});
    Block block;
    try {
      inferNodes(source, block);
      block.guard = case_.guard;
      accepted.push_back(std::move(block));
    } catch (const NeedsCases& split) {
      rollBack(before);
      for (const bool isThen : {false, true}) pending.emplace_back(attempt).branches[split.node] = isThen;
    } catch (const NodeRejected& rejection) {
      const Requirement& cause = rejection.requirement;
      if (!firstRejection) firstRejection = cause;
      // With a single case, what was inferred so far stays, for `memplan shapes` to show.
      if (attempt.branches.empty()) {
        main.nodes = std::move(block.nodes);
      } else {
        rollBack({before.tensors, requirements_.size()});
        require(0, {.name = cause.node, .op = cause.op}, cause.what);
      }
    }
  }
  case_ = {};
  if (accepted.empty()) return requirements_.push_back(*firstRejection);
  if (accepted.size() > 1) return joinCases(std::move(accepted), main);
  main.nodes = std::move(accepted.front().nodes);
  main.outputs = std::move(accepted.front().outputs);
}

/// The model becomes one If over its cases, so that later layers need no notion of them.
void Inference::joinCases(std::vector<Block> cases, Block& main) {
  Node& node = main.nodes.emplace_back(Node{.name = "(cases)", .op = "If", .opset = 1, .blocks = std::move(cases)});
  for (Block& block : node.blocks) {
    for (const Node& outer : block.nodes) {
      for (const TensorId output : outer.outputs) {
        if (output != kNoTensor) tensors_[output].guard = block.guard;
      }
    }
  }
  recordCaptures(node, static_cast<TensorId>(main.inputs.size() + main.weights.size()));
  for (size_t i = 0; i < node.blocks.front().outputs.size(); ++i) {
    const Tensor& first = tensors_[node.blocks.front().outputs[i]];
    const std::string name = first.name + " (of any case)";
    Value joined = first;
    for (const Block& block : llvm::drop_begin(node.blocks)) {
      const Expr chosen = logicalAnd(block.guard, dataDependent(node.name, 0, 1));
      joined = merge(chosen, tensors_[block.outputs[i]], std::move(joined), *this);
    }
    node.outputs.push_back(addTensor(name, std::move(joined), Tensor::Origin::Computed));
  }
  main.outputs.assign(node.outputs.begin(), node.outputs.end());
}

}  // namespace memplan
