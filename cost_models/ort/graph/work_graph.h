#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "core/graph.h"
#include "cost_models/ort/graph/build_program.h"
#include "cost_models/ort/graph/weak_shape.h"

namespace memplan::ort {

using Ints = llvm::SmallVector<int64_t, 6>;
using OpNames = std::initializer_list<std::string_view>;

constexpr std::string_view kContribDomain = "com.microsoft";

/// A node under rewrite. Its tensor ids are those of its WorkGraph, and `position` is the runtime's node index.
struct WorkNode : Node {
  const Node* source = nullptr;  ///< Holds the subgraphs. Null for a node that a rewrite made.
  bool removed = false;
  bool onCpu = false;
  bool channelsLast = false;  ///< Of its first input and its output, under prefer_nhwc.
  bool needsInference = true;

  /// False for an operator of a user's own domain, whatever its name.
  bool isBuiltIn() const { return domain.empty() || domain == kContribDomain; }
  bool is(std::string_view opName) const { return op == opName && isBuiltIn(); }
  bool isAny(OpNames names) const { return llvm::is_contained(names, std::string_view(op)) && isBuiltIn(); }
  bool hasSubgraphs() const { return source != nullptr && !source->blocks.empty(); }
  TensorId output(size_t slot) const { return slot < outputs.size() ? outputs[slot] : kNoTensor; }
  size_t slotOfOutput(TensorId id) const { return static_cast<size_t>(llvm::find(outputs, id) - outputs.begin()); }
  std::string_view textAttribute(std::string_view attributeName, std::string_view fallback) const;
  void setAttribute(Attribute attribute);
};

/// A tensor under rewrite. The Value is the truth, which only sizes may use: the runtime decides by `weak`.
struct WorkValue : Value {
  enum class Role : uint8_t { Computed, Input, Constant, Overridable };

  std::string name;
  WeakShape weak;
  Role role = Role::Computed;
  bool fromOuterScope = false;
  bool isOutput = false;
  bool onHost = false;      ///< Beside a CUDA device. Not set for constants, which go where they are read.
  bool propagated = false;  ///< The runtime's inference knows `elements`, though the tensor is not a constant.
  WorkNode* producer = nullptr;
  /// One entry for each slot that reads it, subgraphs included. Not kept for constants.
  llvm::SmallVector<WorkNode*, 2> readers;

  bool isConstant() const { return role == Role::Constant; }
  bool isWeight() const { return role == Role::Constant || role == Role::Overridable; }
  /// Whether `weak` has a number that the tensor does not always have.
  bool hasStaleSize() const;
  /// The elements of an integer tensor, where the runtime knows them at load.
  std::optional<Ints> knownInts() const;
  /// The value of a constant with one element.
  std::optional<double> constantScalar() const;
};

/// One block of a model, as ONNX Runtime holds it while it rewrites it.
class WorkGraph {
 public:
  /// What becomes of a declared number that a tensor does not always have.
  enum class StaleSizes : uint8_t { Dropped, Believed };

  /// The main graph, with the nodes and outputs of `block`.
  WorkGraph(const Graph& graph, const Block& block, const OrtProgramOptions& options,
            StaleSizes staleSizes = StaleSizes::Dropped);
  /// A subgraph of `owner`, which is a node of `outer`.
  WorkGraph(const WorkGraph& outer, const WorkNode& owner, const Block& block);
  WorkGraph(const WorkGraph&) = delete;
  WorkGraph& operator=(const WorkGraph&) = delete;

  const OrtProgramOptions& options() const { return options_; }
  bool isSubgraph() const { return isSubgraph_; }
  /// Of the standard operators.
  int opset() const { return opset_; }
  const std::vector<TensorId>& inputs() const { return inputs_; }
  const std::vector<TensorId>& outputs() const { return outputs_; }
  size_t valueCount() const { return values_.size(); }
  /// By index, the removed ones included.
  std::deque<WorkNode>& nodes() { return nodes_; }
  /// The order of execution, which is also the order in which passes visit nodes. Valid until the next edit.
  const std::vector<WorkNode*>& order();

  /// kNoTensor gives a value of which nothing is known.
  WorkValue& operator[](TensorId id) { return id == kNoTensor ? absent_ : values_[id]; }
  const WorkValue& operator[](TensorId id) const { return id == kNoTensor ? absent_ : values_[id]; }
  const WorkValue& in(const WorkNode& node, size_t slot) const { return (*this)[node.input(slot)]; }
  const WorkValue& out(const WorkNode& node, size_t slot = 0) const { return (*this)[node.output(slot)]; }

  TensorId addValue(std::string name, DataType type, Dims shape, WeakShape weak = std::nullopt);
  /// A new tensor of the type and shape of `model`.
  TensorId addValueLike(TensorId model);
  TensorId addConstant(std::string name, DataType type, Dims shape);
  TensorId addInts(llvm::ArrayRef<int64_t> elements);
  /// The node takes the next index, and the name and provider of `like`. It becomes the producer of `outputs`.
  WorkNode& addNode(std::string_view op, const WorkNode& like, llvm::ArrayRef<TensorId> inputs,
                    llvm::ArrayRef<TensorId> outputs, std::string_view domain = {});
  void remove(WorkNode& node);
  /// Removes the producer of `id` if nothing uses its outputs, then its producers likewise.
  void removeIfUnused(TensorId id);
  void setInput(WorkNode& node, size_t slot, TensorId id);
  void setOutput(WorkNode& node, size_t slot, TensorId id);
  void redirectReaders(TensorId from, TensorId to);
  /// Turns the outputs into constants, and removes the node with whatever only it used.
  void fold(WorkNode& node);
  /// Replaces an If node by its one branch.
  void inlineBranch(WorkNode& node);

 private:
  TensorId valueOf(TensorId tensor);
  void load(llvm::ArrayRef<TensorId> inputs, const Block& block);
  void loadNodes(const Block& block);
  void connect(WorkNode& node);
  void addReader(TensorId id, WorkNode& node);
  void dropReader(TensorId id, const WorkNode& node);

  const Graph& graph_;
  OrtProgramOptions options_;
  StaleSizes staleSizes_ = StaleSizes::Dropped;
  bool isSubgraph_ = false;
  int opset_ = 0;
  std::deque<WorkValue> values_;
  std::deque<WorkNode> nodes_;
  WorkValue absent_;
  llvm::DenseMap<TensorId, TensorId> valueOfTensor_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
  std::vector<WorkNode*> order_;
  bool orderIsCurrent_ = false;
};

/// `axis` counted from the front; empty where it is out of range.
std::optional<size_t> normalAxis(int64_t axis, size_t rank);

/// The half-open range of axes that a Shape node reads.
std::pair<int64_t, int64_t> shapeSlice(const WorkNode& shape, int64_t rank);

/// The sizes, where the runtime knows them all.
std::optional<Ints> staticSizes(const WeakShape& shape);

/// A list that older opsets give as an attribute and newer ones as an input: empty where the node has neither, and
/// nothing where the runtime cannot know it at load.
std::optional<Ints> listOf(const WorkGraph& graph, const WorkNode& node, std::string_view attribute, size_t slot);

}  // namespace memplan::ort
