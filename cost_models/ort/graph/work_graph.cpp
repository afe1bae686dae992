#include "cost_models/ort/graph/work_graph.h"

#include <algorithm>

namespace memplan::ort {
namespace {

WeakShape declaredView(const Tensor& tensor, WorkGraph::StaleSizes staleSizes) {
  const bool believesAll = staleSizes == WorkGraph::StaleSizes::Believed;
  if (tensor.form != Value::Form::Tensor || !tensor.declared || tensor.declared->size() != tensor.rank())
    return std::nullopt;
  WeakDims dims;
  for (size_t i = 0; i < tensor.rank(); ++i) {
    const DeclaredDim& dim = (*tensor.declared)[i];
    if (!dim.size)
      dims.push_back(WeakDim::named(dim.name));
    else
      dims.push_back(believesAll || tensor.shape[i] == *dim.size ? WeakDim::number(*dim.size) : WeakDim());
  }
  return dims;
}

WeakDims exactView(const Dims& shape) {
  WeakDims dims;
  for (const Expr size : shape) dims.push_back(WeakDim::number(size.constant().value_or(-1)));
  return dims;
}

bool isUsed(const WorkValue& value) { return value.isOutput || !value.readers.empty(); }

}  // namespace

std::string_view WorkNode::textAttribute(std::string_view attributeName, std::string_view fallback) const {
  const Attribute* found = attribute(attributeName);
  return found != nullptr ? found->text : fallback;
}

void WorkNode::setAttribute(Attribute attribute) {
  auto changed = attributes ? *attributes : std::vector<Attribute>();
  std::erase_if(changed, [&](const Attribute& old) { return old.name == attribute.name; });
  changed.push_back(std::move(attribute));
  attributes = std::make_shared<const std::vector<Attribute>>(std::move(changed));
  needsInference = true;
}

bool WorkValue::hasStaleSize() const {
  if (!hasRank(weak, rank())) return false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if ((*weak)[axis].isNumber() && shape[axis] != (*weak)[axis].code()) return true;
  }
  return false;
}

std::optional<Ints> WorkValue::knownInts() const {
  if (!(isConstant() || propagated) || !elements || !isInteger(type)) return std::nullopt;
  Ints result;
  for (const Expr element : *elements) {
    if (!element.isConstant()) return std::nullopt;
    result.push_back(element.value());
  }
  return result;
}

std::optional<double> WorkValue::constantScalar() const {
  if (!isConstant() || !elements || elements->size() != 1 || !elements->front().isConstant()) return std::nullopt;
  return isInteger(type) ? static_cast<double>(elements->front().value()) : floatValue(elements->front());
}

WorkGraph::WorkGraph(const Graph& graph, const Block& block, const OrtProgramOptions& options, StaleSizes staleSizes)
    : graph_(graph), options_(options), staleSizes_(staleSizes) {
  load(graph.main.inputs, block);
}

WorkGraph::WorkGraph(const WorkGraph& outer, const WorkNode& owner, const Block& block)
    : graph_(outer.graph_), options_(outer.options_), isSubgraph_(true), opset_(outer.opset_) {
  for (size_t i = 0; i < owner.captured.size(); ++i) {
    const WorkValue& seen = outer[owner.captured[i]];
    WorkValue& value = values_[valueOf(owner.source->captured[i])];
    value.weak = seen.weak;
    value.role = seen.isWeight() ? seen.role : WorkValue::Role::Input;
    value.fromOuterScope = true;
    value.onHost = seen.onHost;
  }
  load(block.inputs, block);
}

TensorId WorkGraph::valueOf(TensorId tensor) {
  if (tensor == kNoTensor) return kNoTensor;
  const auto [entry, isNew] = valueOfTensor_.try_emplace(tensor, static_cast<TensorId>(values_.size()));
  if (!isNew) return entry->second;
  const Tensor& source = graph_.tensors[tensor];
  WorkValue& value = values_.emplace_back();
  static_cast<Value&>(value) = source;
  value.name = source.name;
  if (source.origin == Tensor::Origin::Weight) {
    value.role = source.overridable ? WorkValue::Role::Overridable : WorkValue::Role::Constant;
    value.weak = exactView(source.shape);
  } else {
    value.role = source.origin == Tensor::Origin::Input ? WorkValue::Role::Input : WorkValue::Role::Computed;
    value.weak = declaredView(source, staleSizes_);
  }
  return entry->second;
}

void WorkGraph::load(llvm::ArrayRef<TensorId> inputs, const Block& block) {
  absent_.form = Value::Form::Absent;
  for (const TensorId input : inputs) inputs_.push_back(valueOf(input));
  loadNodes(block);
  for (const TensorId output : block.outputs) {
    if (output == kNoTensor) continue;
    outputs_.push_back(valueOf(output));
    values_[outputs_.back()].isOutput = true;
  }
}

void WorkGraph::loadNodes(const Block& block) {
  std::vector<const Node*> inFileOrder;
  inFileOrder.reserve(block.nodes.size());
  for (const Node& node : block.nodes) inFileOrder.push_back(&node);
  std::stable_sort(inFileOrder.begin(), inFileOrder.end(),
                   [](const Node* a, const Node* b) { return a->position < b->position; });
  for (const Node* source : inFileOrder) {
    WorkNode& node = nodes_.emplace_back();
    node.source = source;
    node.name = source->name;
    node.op = source->op;
    node.domain = source->domain;
    node.opset = source->opset;
    node.attributes = source->attributes;
    for (const TensorId input : source->inputs) node.inputs.push_back(valueOf(input));
    for (const TensorId input : source->captured) node.captured.push_back(valueOf(input));
    for (const TensorId output : source->outputs) node.outputs.push_back(valueOf(output));
    if (source->domain.empty()) opset_ = source->opset;
    connect(node);
  }
}

void WorkGraph::connect(WorkNode& node) {
  node.position = nodes_.size() - 1;
  for (const TensorId input : node.inputs) addReader(input, node);
  for (const TensorId input : node.captured) addReader(input, node);
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) setOutput(node, slot, node.outputs[slot]);
  orderIsCurrent_ = false;
}

void WorkGraph::addReader(TensorId id, WorkNode& node) {
  if (id != kNoTensor && !values_[id].isConstant()) values_[id].readers.push_back(&node);
}

void WorkGraph::dropReader(TensorId id, const WorkNode& node) {
  auto& readers = (*this)[id].readers;
  const auto found = llvm::find(readers, &node);
  if (found == readers.end()) return;
  *found = readers.back();
  readers.pop_back();
}

// Depth first from the nodes that feed no other; among several candidates, the highest index goes first.
const std::vector<WorkNode*>& WorkGraph::order() {
  if (orderIsCurrent_) return order_;
  order_.clear();
  std::vector<bool> visited(nodes_.size());
  struct Visit {
    WorkNode* node;
    bool leaving;
  };
  std::vector<Visit> stack;
  for (WorkNode& node : nodes_) {
    const auto isRead = [&](TensorId output) { return !(*this)[output].readers.empty(); };
    if (!node.removed && llvm::none_of(node.outputs, isRead)) stack.push_back({&node, false});
  }
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    if (visit.leaving) order_.push_back(visit.node);
    if (visited[visit.node->position]) continue;
    visited[visit.node->position] = true;
    stack.push_back({visit.node, true});
    const auto first = static_cast<ptrdiff_t>(stack.size());
    for (const TensorId input : llvm::concat<TensorId>(visit.node->inputs, visit.node->captured)) {
      WorkNode* producer = (*this)[input].producer;
      if (producer != nullptr && !visited[producer->position]) stack.push_back({producer, false});
    }
    std::sort(stack.begin() + first, stack.end(),
              [](const Visit& a, const Visit& b) { return a.node->position < b.node->position; });
  }
  orderIsCurrent_ = true;
  return order_;
}

TensorId WorkGraph::addValue(std::string name, DataType type, Dims shape, WeakShape weak) {
  WorkValue& value = values_.emplace_back();
  value.name = std::move(name);
  value.type = type;
  value.shape = std::move(shape);
  value.weak = std::move(weak);
  return static_cast<TensorId>(values_.size() - 1);
}

TensorId WorkGraph::addValueLike(TensorId model) {
  const TensorId id = addValue(values_[model].name, DataType::Undefined, {}, values_[model].weak);
  static_cast<Value&>(values_[id]) = values_[model];
  return id;
}

TensorId WorkGraph::addConstant(std::string name, DataType type, Dims shape) {
  const WeakDims weak = exactView(shape);
  const TensorId id = addValue(std::move(name), type, std::move(shape), weak);
  values_[id].role = WorkValue::Role::Constant;
  return id;
}

TensorId WorkGraph::addInts(llvm::ArrayRef<int64_t> elements) {
  const TensorId id = addConstant("", DataType::Int64, {static_cast<int64_t>(elements.size())});
  values_[id].elements = Dims(elements.begin(), elements.end());
  return id;
}

WorkNode& WorkGraph::addNode(std::string_view op, const WorkNode& like, llvm::ArrayRef<TensorId> inputs,
                             llvm::ArrayRef<TensorId> outputs, std::string_view domain) {
  WorkNode& node = nodes_.emplace_back();
  node.name = like.name;
  node.op = op;
  node.domain = domain;
  node.opset = domain.empty() ? opset_ : 1;
  node.onCpu = like.onCpu;
  node.inputs.assign(inputs.begin(), inputs.end());
  node.outputs.assign(outputs.begin(), outputs.end());
  connect(node);
  return node;
}

void WorkGraph::remove(WorkNode& node) {
  if (node.removed) return;
  node.removed = true;
  for (const TensorId input : llvm::concat<TensorId>(node.inputs, node.captured)) dropReader(input, node);
  for (const TensorId output : node.outputs) {
    if ((*this)[output].producer == &node) values_[output].producer = nullptr;
  }
  orderIsCurrent_ = false;
}

void WorkGraph::removeIfUnused(TensorId id) {
  llvm::SmallVector<TensorId, 16> pending{id};
  while (!pending.empty()) {
    WorkNode* node = (*this)[pending.pop_back_val()].producer;
    if (node == nullptr || llvm::any_of(node->outputs, [&](TensorId output) { return isUsed((*this)[output]); }))
      continue;
    remove(*node);
    pending.append(node->inputs.begin(), node->inputs.end());
  }
}

void WorkGraph::setInput(WorkNode& node, size_t slot, TensorId id) {
  if (slot >= node.inputs.size()) node.inputs.resize(slot + 1, kNoTensor);
  dropReader(node.inputs[slot], node);
  node.inputs[slot] = id;
  addReader(id, node);
  node.needsInference = true;
  orderIsCurrent_ = false;
}

void WorkGraph::setOutput(WorkNode& node, size_t slot, TensorId id) {
  if ((*this)[node.outputs[slot]].producer == &node) values_[node.outputs[slot]].producer = nullptr;
  node.outputs[slot] = id;
  if (id != kNoTensor) values_[id].producer = &node;
  node.needsInference = true;
  orderIsCurrent_ = false;
}

void WorkGraph::redirectReaders(TensorId from, TensorId to) {
  if (from == kNoTensor) return;
  for (WorkNode* reader : std::exchange(values_[from].readers, {})) {
    const auto slot = llvm::find(reader->inputs, from);
    *(slot != reader->inputs.end() ? slot : llvm::find(reader->captured, from)) = to;
    addReader(to, *reader);
    reader->needsInference = true;
  }
  orderIsCurrent_ = false;
}

void WorkGraph::fold(WorkNode& node) {
  remove(node);
  for (const TensorId output : node.outputs) {
    if (output == kNoTensor) continue;
    WorkValue& value = values_[output];
    value.role = WorkValue::Role::Constant;
    value.weak = exactView(value.shape);
    for (WorkNode* reader : std::exchange(value.readers, {})) reader->needsInference = true;
  }
  for (const TensorId input : node.inputs) removeIfUnused(input);
}

void WorkGraph::inlineBranch(WorkNode& node) {
  const Block& branch = node.source->blocks.front();
  for (size_t i = 0; i < node.captured.size(); ++i) valueOfTensor_[node.source->captured[i]] = node.captured[i];
  remove(node);
  loadNodes(branch);
  for (size_t i = 0; i < node.outputs.size() && i < branch.outputs.size(); ++i) {
    if (node.outputs[i] != kNoTensor) addNode("Identity", node, {valueOf(branch.outputs[i])}, {node.outputs[i]});
  }
}

std::optional<size_t> normalAxis(int64_t axis, size_t rank) {
  const auto signedRank = static_cast<int64_t>(rank);
  if (axis < -signedRank || axis >= signedRank) return std::nullopt;
  return static_cast<size_t>(axis < 0 ? axis + signedRank : axis);
}

std::pair<int64_t, int64_t> shapeSlice(const WorkNode& shape, int64_t rank) {
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t index = shape.integerAttribute(name, fallback);
    return std::clamp<int64_t>(index < 0 ? index + rank : index, 0, rank);
  };
  const int64_t begin = bound("start", 0);
  return {begin, std::max(begin, bound("end", rank))};
}

std::optional<Ints> staticSizes(const WeakShape& shape) {
  if (!isStatic(shape)) return std::nullopt;
  Ints sizes;
  for (const WeakDim dim : *shape) sizes.push_back(dim.code());
  return sizes;
}

std::optional<Ints> listOf(const WorkGraph& graph, const WorkNode& node, std::string_view attribute, size_t slot) {
  if (node.input(slot) != kNoTensor) return graph.in(node, slot).knownInts();
  const Attribute* found = node.attribute(attribute);
  return found != nullptr ? Ints(found->integers.begin(), found->integers.end()) : Ints();
}

}  // namespace memplan::ort
