#pragma once

#include <llvm/ADT/StringMap.h>

#include <deque>
#include <map>
#include <set>

#include "core/expr_parser.h"
#include "onnx_import/rebatching.h"
#include "onnx_import/rule_context.h"
#include "onnx_import/source_model.h"

namespace memplan {

/// What the user supplies where the graph does not say.
struct Assumptions {
  std::map<std::string, Expr> bounds;
  std::map<std::string, Value> outputs;  ///< Of unknown operators. An undefined type is taken from the file.
  bool trustDeclared = false;
  NamedExprs names;                  ///< What a declared dimension's name stands for.
  Rebatching* rebatching = nullptr;  ///< For a fixed export at another batch.
};

/// Walks a model's nodes through their rules. Operators with subgraphs are in control_flow.cpp and loops.cpp.
class Inference final : public RuleHost {
 public:
  Inference(ExprPool& pool, Assumptions assumptions) : pool_(pool), assumptions_(std::move(assumptions)) {}

  Graph run(const SourceGraph& source, const std::vector<Value>& inputs);

  /// Pairs of sizes that some node expects to be equal; also after `run` has thrown.
  const std::vector<std::pair<Expr, Expr>>& expectedEqual() const { return expectedEqual_; }
  /// The bounds and outputs that were needed, by name.
  const std::set<std::string>& usedBounds() const { return usedBounds_; }
  const std::set<std::string>& assumedOutputs() const { return assumedOutputs_; }

  void require(Expr condition, const Node& node, std::string_view what) override;
  void expectEqual(Expr a, Expr b) override;
  Expr dataDependent(std::string name, std::optional<Expr> lower, std::optional<Expr> upper) override;

 private:
  /// A Rejection with its node, on the way to the enclosing If or to the top.
  struct NodeRejected {
    Requirement requirement;
  };
  /// An undecided If whose branches differ in rank. The model is then inferred once for each side.
  struct NeedsCases {
    const SourceNode* node;
  };
  struct Scope {
    llvm::StringMap<TensorId> tensors;
    llvm::StringMap<const SourceValueInfo*> declared;
  };
  /// The sizes of the growing lists, for taking back a trial.
  struct Mark {
    size_t tensors;
    size_t requirements;
  };
  /// One way through the Ifs that differ in rank.
  struct Case {
    std::map<const SourceNode*, bool> branches;
    Expr guard = 1;
    bool certain = true;  ///< False once the data, not the shapes, chose a branch.
  };
  class Carried;

  Block enter(const SourceGraph& source, llvm::ArrayRef<Value> inputs);
  void inferNodes(const SourceGraph& source, Block& block);
  /// `certain`: whether the block surely runs where `guard` holds. Only then can its nodes reject a shape.
  Block inferSubgraph(const SourceGraph& source, llvm::ArrayRef<Value> inputs, Expr guard, bool certain);
  Node inferNode(const SourceNode& source);
  void applyRule(const SourceNode& source, Node& node, RuleContext& context);
  void assumeOutputs(const SourceNode& source, RuleContext& context);
  void finishValue(Value& value, const std::string& name, RuleContext* context);
  TensorId addTensor(const std::string& name, Value value, Tensor::Origin origin);
  TensorId lookUp(const std::string& name) const;
  Mark mark() const { return {tensors_.size(), requirements_.size()}; }
  void rollBack(Mark mark);

  /// Throws BadInput if `node` is left without a shape for want of a weight's data. In unread_weights.cpp.
  void blameUnreadWeight(const Node& node, llvm::ArrayRef<std::optional<Value>> outputs) const;
  /// Marks the outputs whose elements would be known, had every weight been read.
  void traceUnreadWeights(const Node& node);

  void inferCases(const SourceGraph& source, Block& main);
  void joinCases(std::vector<Block> cases, Block& main);
  void inferIf(const SourceNode& source, Node& node, RuleContext& context);
  void inferLoop(const SourceNode& source, Node& node, RuleContext& context);
  void inferScan(const SourceNode& source, Node& node, RuleContext& context);
  void inferSequenceMap(const SourceNode& source, Node& node, RuleContext& context);
  /// Lists what the blocks of `node` take from outside: the tensors before `firstInner`.
  static void recordCaptures(Node& node, TensorId firstInner);
  static const SourceGraph& subgraph(const SourceNode& source, std::string_view name);

  ExprPool& pool_;
  Assumptions assumptions_;
  std::deque<Tensor> tensors_;  ///< Rules hold pointers into it while subgraphs add to it.
  std::vector<Requirement> requirements_;
  std::map<TensorId, const SourceWeight*> unreadWeightBehind_;
  std::deque<Scope> scopes_;
  Expr guard_ = 1;
  bool certain_ = true;
  Case case_;
  size_t inferredNodes_ = 0;
  std::vector<std::pair<Expr, Expr>> expectedEqual_;
  std::set<std::string> usedBounds_;
  std::set<std::string> assumedOutputs_;
};

}  // namespace memplan
