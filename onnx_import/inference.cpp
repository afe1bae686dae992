#include "onnx_import/inference.h"

#include <fmt/core.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/ScopeExit.h>

#include <utility>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// Integer tensors up to this size may be shapes in the making, so unknown elements get a symbol each.
constexpr int64_t kSymbolicElements = 8;
/// Subgraphs are inferred several times, which nesting multiplies.
constexpr size_t kNodeVisits = 4 * limits::kNodes;

int64_t weightBytesOf(const SourceGraph& graph) {
  int64_t total = 0;
  for (const SourceWeight& weight : graph.weights) total = checkedAdd(total, weight.value->bytes().value());
  for (const SourceNode& node : graph.nodes) {
    for (const auto& subgraph : node.subgraphs) total = checkedAdd(total, weightBytesOf(subgraph.graph));
  }
  return total;
}

int64_t idleWeightBytes(const SourceGraph& source, const Graph& graph) {
  int64_t idle = weightBytesOf(source);
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.origin == Tensor::Origin::Weight) idle = std::max<int64_t>(idle - tensor.bytes().value(), 0);
  }
  return idle;
}

}  // namespace

Graph Inference::run(const SourceGraph& source, const std::vector<Value>& inputs) {
  Graph graph;
  graph.main = enter(source, inputs);
  inferCases(source, graph.main);
  graph.tensors.assign(std::make_move_iterator(tensors_.begin()), std::make_move_iterator(tensors_.end()));
  llvm::DenseSet<const ExprNode*> seen;
  for (Requirement& requirement : requirements_) {
    if (!seen.insert(requirement.condition.node()).second) continue;
    graph.requirements.push_back(std::move(requirement));
    if (graph.rejectsEverything()) break;
  }
  graph.idleWeightBytes = idleWeightBytes(source, graph);
  return graph;
}

void Inference::require(Expr condition, const Node& node, std::string_view what) {
  if (condition.isDataDependent() || !certain_ || !case_.certain) return;
  const Expr reached = logicalAnd(guard_, case_.guard);
  const Expr holds = logicalOr(logicalNot(reached), condition);
  if (holds != 1) requirements_.push_back({holds, node.name, node.op, std::string(what)});
}

void Inference::expectEqual(Expr a, Expr b) {
  if (guard_ == 1 && certain_) expectedEqual_.emplace_back(a, b);
}

Expr Inference::dataDependent(std::string name, std::optional<Expr> lower, std::optional<Expr> upper) {
  if (const auto bound = assumptions_.bounds.find(name); bound != assumptions_.bounds.end()) {
    usedBounds_.insert(name);
    upper = upper ? minimum(*upper, bound->second) : bound->second;
    if (!lower) lower = minimum(0, *upper);
  }
  return pool_.addDataDependent(std::move(name), lower, upper);
}

Block Inference::enter(const SourceGraph& source, llvm::ArrayRef<Value> inputs) {
  Scope& scope = scopes_.emplace_back();
  if (inputs.size() != source.inputs.size()) {
    RuleContext::malformed(fmt::format("its subgraph takes {} inputs, not {}", source.inputs.size(), inputs.size()));
  }
  for (const auto* list : {&source.valueInfo, &source.outputs, &source.inputs}) {
    for (const SourceValueInfo& info : *list) {
      const SourceValueInfo*& declared = scope.declared[info.name];
      if (declared == nullptr || info.shape) declared = &info;
    }
  }
  Block block{.guard = guard_};
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value value = inputs[i];
    finishValue(value, source.inputs[i].name, nullptr);
    block.inputs.push_back(addTensor(source.inputs[i].name, std::move(value), Tensor::Origin::Input));
  }
  for (const SourceWeight& weight : source.weights) {
    block.weights.push_back(addTensor(weight.name, *weight.value, Tensor::Origin::Weight));
    tensors_.back().overridable = weight.overridable;
    if (!weight.whyUnread.empty()) unreadWeightBehind_[block.weights.back()] = &weight;
  }
  return block;
}

void Inference::inferNodes(const SourceGraph& source, Block& block) {
  block.nodes.reserve(source.nodes.size());
  for (const SourceNode& node : source.nodes) block.nodes.push_back(inferNode(node));
  for (const SourceValueInfo& output : source.outputs) block.outputs.push_back(lookUp(output.name));
}

Block Inference::inferSubgraph(const SourceGraph& source, llvm::ArrayRef<Value> inputs, Expr guard, bool certain) {
  const Expr outerGuard = std::exchange(guard_, logicalAnd(guard_, guard));
  const bool outerCertain = std::exchange(certain_, certain_ && certain);
  const auto leave = llvm::make_scope_exit([&, depth = scopes_.size()] {
    guard_ = outerGuard;
    certain_ = outerCertain;
    scopes_.resize(depth);
  });
  Block block = enter(source, inputs);
  inferNodes(source, block);
  return block;
}

Node Inference::inferNode(const SourceNode& source) {
  if (++inferredNodes_ > kNodeVisits) {
    throw Undecided(fmt::format("its loops and branches take over {} steps to follow, which is the limit",
                                withCommas(kNodeVisits)));
  }
  Node node{.name = source.name,
            .op = source.op,
            .domain = source.domain,
            .opset = source.opset,
            .position = source.position,
            .attributes = source.attributes};
  llvm::SmallVector<const Tensor*, 8> inputs;
  for (const std::string& name : source.inputs) {
    node.inputs.push_back(name.empty() ? kNoTensor : lookUp(name));
    inputs.push_back(name.empty() ? nullptr : &tensors_[node.inputs.back()]);
  }
  std::optional<Tensor> rebatched;
  if (const auto slot = assumptions_.rebatching != nullptr ? Rebatching::sizesSlot(node) : std::nullopt) {
    rebatched = assumptions_.rebatching->rebatch(node, *inputs.front(), *inputs[*slot]);
    if (rebatched) inputs[*slot] = &*rebatched;
  }
  RuleContext context(node, inputs, source.outputs, *this);
  const auto located = [&](const std::exception& error) {
    const bool alreadyLocated = std::string_view(error.what()).starts_with("node '");
    return alreadyLocated ? error.what()
                          : fmt::format("node {} ({}): {}", quote(node.name), printable(node.op), error.what());
  };
  try {
    applyRule(source, node, context);
    for (size_t i = 0; i < source.outputs.size(); ++i) {
      if (!context.hasOutput(i)) continue;
      if (!context.outputs()[i]) RuleContext::malformed(fmt::format("the operator has no output {}", i));
      finishValue(*context.outputs()[i], source.outputs[i], &context);
    }
  } catch (const Rejection& rejection) {
    throw NodeRejected{{0, node.name, node.op, rejection.what()}};
  } catch (const BadInput& error) {
    throw BadInput(located(error));
  } catch (const Undecided& error) {
    blameUnreadWeight(node, {});
    throw Undecided(located(error));
  }
  if (!context.outputs().empty()) blameUnreadWeight(node, context.outputs());
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    node.outputs.push_back(
        context.hasOutput(i) ? addTensor(source.outputs[i], std::move(*context.outputs()[i]), Tensor::Origin::Computed)
                             : kNoTensor);
  }
  traceUnreadWeights(node);
  return node;
}

void Inference::applyRule(const SourceNode& source, Node& node, RuleContext& context) {
  if (const OperatorRule* rule = findRule(source.domain, source.op)) return rule->infer(context);
  const auto firstInner = static_cast<TensorId>(tensors_.size());
  const std::string_view standardOp = source.domain.empty() ? std::string_view(source.op) : "";
  if (standardOp == "If") {
    inferIf(source, node, context);
  } else if (standardOp == "Loop") {
    inferLoop(source, node, context);
  } else if (standardOp == "Scan") {
    inferScan(source, node, context);
  } else if (standardOp == "SequenceMap") {
    inferSequenceMap(source, node, context);
  } else {
    assumeOutputs(source, context);
    node.isAssumed = true;
  }
  recordCaptures(node, firstInner);
}

void Inference::assumeOutputs(const SourceNode& source, RuleContext& context) {
  if (!source.subgraphs.empty()) {
    // BeamSearch and its kin hold a whole model: the shapes of their outputs say nothing of their memory.
    throw Undecided("unknown operator with a model inside it; export that model alone, and plan it instead");
  }
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    if (!context.hasOutput(i)) continue;
    const std::string& name = source.outputs[i];
    const SourceValueInfo* declared = scopes_.back().declared.lookup(name);
    const bool hasDeclaredShape = declared != nullptr && declared->shape;
    Value value;
    if (const auto given = assumptions_.outputs.find(name); given != assumptions_.outputs.end()) {
      value = given->second;
    } else if (assumptions_.trustDeclared && hasDeclaredShape) {
      for (const DeclaredDim& dim : *declared->shape) {
        const auto named =
            llvm::find_if(assumptions_.names, [&](const auto& entry) { return entry.first == dim.name; });
        value.shape.push_back(dim.size ? Expr(*dim.size)
                              : named != assumptions_.names.end()
                                  ? named->second
                                  : dataDependent(dim.name.empty() ? name : dim.name, 0, std::nullopt));
      }
    } else {
      const std::string op = source.domain.empty() ? source.op : source.domain + "." + source.op;
      throw Undecided(fmt::format("unknown operator {}; give its output's shape with --assume {}{}", quote(op),
                                  shellWord(name + "=float32[batch,...]"),
                                  hasDeclaredShape ? ", or accept the file's with --trust-declared" : ""));
    }
    if (value.type == DataType::Undefined && declared != nullptr) value.type = declared->type;
    if (value.type == DataType::Undefined) value.type = DataType::Float32;
    assumedOutputs_.insert(name);
    context.setOutput(i, std::move(value));
  }
}

void Inference::finishValue(Value& value, const std::string& name, RuleContext* context) {
  if (value.rank() > limits::kRank) {
    throw Undecided(fmt::format("{} has rank {}; the limit is {}", quote(name), value.rank(), limits::kRank));
  }
  int64_t count = 1;
  for (const Expr size : value.shape) {
    if (context != nullptr && size.bounds().lo < 0)
      context->require(lessEqual(0, size), "its sizes must not be negative");
    count = saturatingMul(count, size.constant().value_or(kInfinity));
  }
  if (value.elements && std::ssize(*value.elements) != count) value.elements.reset();
  const auto limits = integerRange(value.type);
  if (value.elements || !limits || value.form != Value::Form::Tensor || count < 0 || count > kSymbolicElements) return;
  // The limits of a wide type are no useful bound: the user is asked for a real one.
  std::optional<ElementRange> range = value.range;
  if (!range && bitsOf(value.type) <= 8) range = {limits->lo, limits->hi};
  value.elements.emplace();
  for (int64_t i = 0; i < count; ++i) {
    value.elements->push_back(range ? dataDependent(name, range->lo, range->hi)
                                    : dataDependent(name, std::nullopt, std::nullopt));
  }
}

TensorId Inference::addTensor(const std::string& name, Value value, Tensor::Origin origin) {
  const auto id = static_cast<TensorId>(tensors_.size());
  Tensor& tensor = tensors_.emplace_back();
  static_cast<Value&>(tensor) = std::move(value);
  tensor.name = name;
  tensor.origin = origin;
  tensor.guard = logicalAnd(guard_, case_.guard);
  if (const SourceValueInfo* declared = scopes_.back().declared.lookup(name)) tensor.declared = declared->shape;
  scopes_.back().tensors[name] = id;
  return id;
}

TensorId Inference::lookUp(const std::string& name) const {
  for (const Scope& scope : llvm::reverse(scopes_)) {
    if (const auto found = scope.tensors.find(name); found != scope.tensors.end()) return found->second;
  }
  RuleContext::malformed(fmt::format("tensor {} is used, but nothing produces it", quote(name)));
}

void Inference::rollBack(Mark mark) {
  tensors_.resize(mark.tensors);
  requirements_.resize(mark.requirements);
  unreadWeightBehind_.erase(unreadWeightBehind_.lower_bound(mark.tensors), unreadWeightBehind_.end());
}

}  // namespace memplan
