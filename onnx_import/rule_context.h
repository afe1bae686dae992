#pragma once

#include <llvm/ADT/STLExtras.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "core/expr_pool.h"
#include "core/graph.h"

namespace memplan {

/// A node fails at every shape that reaches it. The driver turns this into a Requirement.
class Rejection : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What rules share while one model is inferred.
class RuleHost {
 public:
  virtual ~RuleHost() = default;
  virtual void require(Expr condition, const Node& node, std::string_view what) = 0;
  /// The graph expects these two sizes to be the same. That can settle a dimension which has no range.
  virtual void expectEqual(Expr a, Expr b) = 0;
  virtual Expr dataDependent(std::string name, std::optional<Expr> lower, std::optional<Expr> upper) = 0;
};

/// All that an operator's rule sees: one node's inputs and attributes. Accessors check what they return, so a rule
/// needs no checks of its own against a malformed node. A rule says what is wrong; the driver adds which node.
class RuleContext {
 public:
  RuleContext(const Node& node, llvm::ArrayRef<const Tensor*> inputs, llvm::ArrayRef<std::string> outputNames,
              RuleHost& host);

  const std::string& op() const { return node_.op; }
  int opset() const { return node_.opset; }

  size_t inputCount() const { return inputs_.size(); }
  bool hasInput(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  /// A tensor, a sequence or an empty optional.
  const Value& anyInput(size_t index) const;
  /// Rejects all but tensors.
  const Value& input(size_t index) const;
  DataType type(size_t index) const { return anyInput(index).type; }
  const Dims& shape(size_t index) const { return input(index).shape; }
  /// Rejects any other rank.
  const Dims& shape(size_t index, size_t rank) const { return shape(index, rank, rank); }
  const Dims& shape(size_t index, size_t minRank, size_t maxRank) const;

  /// The elements of a small integer input. Those that only the data decides come as data-dependent symbols.
  Dims integers(size_t index) const;
  /// The one element of an integer input.
  Expr integer(size_t index) const;
  /// The same, where a rule needs plain numbers (axes, say). Throws Undecided if they are not.
  std::vector<int64_t> constants(size_t index) const;
  int64_t constant(size_t index) const;
  /// The elements of a small float input, encoded as in float_expr.h; empty if they are not known.
  const std::optional<Dims>& floats(size_t index) const { return input(index).elements; }
  /// A list that older opsets give as an attribute and newer ones as an input; empty if the node has neither.
  std::optional<Dims> integersFrom(std::string_view attribute, size_t index) const;
  std::optional<std::vector<int64_t>> constantsFrom(std::string_view attribute, size_t index) const;

  const Attribute* findAttribute(std::string_view name) const { return node_.attribute(name); }
  /// Throws BadInput if it is missing.
  const Attribute& attribute(std::string_view name) const;
  int64_t intAttribute(std::string_view name, int64_t fallback) const { return node_.integerAttribute(name, fallback); }
  /// Throws BadInput unless it is above 0. Without a fallback it is required.
  int64_t positiveAttribute(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return intAttribute(name, fallback ? 1 : 0) != 0; }
  std::string textAttribute(std::string_view name, std::string_view fallback) const;
  std::vector<int64_t> intsAttribute(std::string_view name, std::vector<int64_t> fallback = {}) const;
  /// A missing attribute, or 0, gives the fallback.
  DataType typeAttribute(std::string_view name, DataType fallback) const;
  /// Counts a negative axis from the end, and rejects one outside the rank.
  size_t axis(int64_t axis, size_t rank) const;
  size_t axisAttribute(std::string_view name, int64_t fallback, size_t rank) const;

  /// The model accepts only shapes where `condition` is 1. State only what really makes the runtime fail: a shape
  /// that is wrongly rejected drops out of the plan. Conditions on data-dependent sizes are ignored.
  void require(Expr condition, std::string_view what);
  /// Returns the simpler of the two.
  Expr requireEqual(Expr a, Expr b, std::string_view what);
  /// NumPy's rule, with its requirements.
  Dims broadcast(llvm::ArrayRef<Expr> a, llvm::ArrayRef<Expr> b);
  /// A fresh symbol for a size that only the data decides. It is named after the first output, for --bound.
  Expr dataDependent(std::optional<Expr> lower, std::optional<Expr> upper);

  /// The node fails at these shapes, whatever the dimensions are.
  [[noreturn]] static void reject(const std::string& why);
  /// The file breaks the operator's specification.
  [[noreturn]] static void malformed(const std::string& why);
  /// The node is fine, but its shapes cannot be derived.
  [[noreturn]] static void undecided(const std::string& why);

  size_t outputCount() const { return outputs_.size(); }
  bool hasOutput(size_t index) const { return index < outputNames_.size() && !outputNames_[index].empty(); }
  /// Outputs that the node does not have may be set too, and are dropped. The driver requires sizes to be at least 0.
  Value& setOutput(size_t index, DataType type, Dims shape);
  Value& setOutput(size_t index, Value value);
  /// For the driver.
  llvm::MutableArrayRef<std::optional<Value>> outputs() { return outputs_; }

 private:
  const Node& node_;
  llvm::ArrayRef<const Tensor*> inputs_;
  llvm::ArrayRef<std::string> outputNames_;
  RuleHost& host_;
  llvm::SmallVector<std::optional<Value>, 2> outputs_;
  std::optional<Value> dropped_;
};

}  // namespace memplan
