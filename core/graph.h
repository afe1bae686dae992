#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/value.h"

namespace memplan {

using TensorId = uint32_t;
/// An optional input or output that the node leaves out.
constexpr TensorId kNoTensor = UINT32_MAX;

/// One dimension as the file declares it: a number, a name, or neither. A hint, and often wrong.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;

  bool operator==(const DeclaredDim&) const = default;
};
using DeclaredShape = std::vector<DeclaredDim>;

struct Tensor : Value {
  enum class Origin : uint8_t {
    Input,     ///< Of the model, or of a loop's body.
    Weight,    ///< An initializer, or the output of a Constant node.
    Computed,  ///< The output of any other node.
  };

  std::string name;
  Origin origin = Origin::Computed;
  /// From the file's inputs, outputs and value_info. Axes that the flags resize read as a new export would write them.
  std::optional<DeclaredShape> declared;
  /// A weight that is also listed as an input, so that a caller may replace it (IR version 4 and later).
  bool overridable = false;
  /// The shapes at which it exists: the guard of its block.
  Expr guard = 1;
};

/// Only the field of the attribute's type is set.
struct Attribute {
  std::string name;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::shared_ptr<const Value> tensor;
};

struct Block;

struct Node {
  std::string name;  ///< Never empty: a nameless node is called after its operator and first output.
  std::string op;
  std::string domain;   ///< Empty for the standard operators.
  int opset = 0;        ///< The version of `domain` that the model imports.
  size_t position = 0;  ///< Its place among the block's nodes in the file, which need not be sorted.
  llvm::SmallVector<TensorId, 4> inputs;
  llvm::SmallVector<TensorId, 2> outputs;
  std::shared_ptr<const std::vector<Attribute>> attributes;  ///< Null for none. Subgraphs are in `blocks`.
  /// Of If: the branches that can run, of which one does. Of Loop, Scan and SequenceMap: the body, whose shapes
  /// cover every iteration.
  std::vector<Block> blocks;
  /// Tensors from outside that `blocks` read or return.
  llvm::SmallVector<TensorId, 0> captured;
  bool isAssumed = false;  ///< Its operator is unknown, and its outputs are as the user gave them.

  const Attribute* attribute(std::string_view attributeName) const;
  int64_t integerAttribute(std::string_view attributeName, int64_t fallback) const;
  TensorId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoTensor; }
};

/// The model's main graph or a subgraph. Nodes come after their producers; Constant nodes have become weights.
struct Block {
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<TensorId> weights;
  std::vector<Node> nodes;
  /// 1 at the shapes where the block may run, else 0; enclosing blocks are included. Never data-dependent.
  Expr guard = 1;
};

/// Something that a node needs of the dimensions. The model accepts the shapes that meet all of them.
struct Requirement {
  Expr condition;  ///< Never data-dependent.
  std::string node;
  std::string op;
  std::string what;  ///< For instance "its inputs must broadcast".
};

struct TracedModel;

/// A model with a symbolic shape on every tensor. Local functions are inlined.
struct Graph {
  std::vector<Tensor> tensors;
  Block main;
  std::vector<Requirement> requirements;  ///< In node order.
  /// Weights of branches that cannot run at these shapes. A runtime loads them all the same.
  int64_t idleWeightBytes = 0;
  std::shared_ptr<const TracedModel> traced;  ///< Of a PyTorch module, which then has no nodes.

  /// Whether some node rejects every shape. The graph then ends at that node, and cannot be planned.
  bool rejectsEverything() const { return !requirements.empty() && requirements.back().condition == 0; }
};

/// Visits `block` and every block inside it, outermost first.
void forEachBlock(const Block& block, const std::function<void(const Block&)>& visit);

}  // namespace memplan
