#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "core/expr_node.h"

namespace memplan {

struct Symbol {
  std::string name;
  Interval range;
  /// A size or value that the data decides. It lies between `lower` and `upper`, where those are known.
  bool dataDependent = false;
  std::optional<Expr> lower;
  std::optional<Expr> upper;
  /// The name that a user should give to --bound, where `name` would mean nothing to them.
  std::string boundAlias;
};

/// Owns the nodes of one model's formulas, each stored once. It must outlive them, and is not thread-safe.
class ExprPool {
 public:
  ExprPool() = default;
  ExprPool(const ExprPool&) = delete;
  ExprPool& operator=(const ExprPool&) = delete;

  /// Dimensions come first, so that a symbol's index is its place in a Point. A range of one value gives a constant.
  Expr addDimension(std::string name, Interval range);
  /// A variable that is never tabulated, for formulas that are only evaluated.
  Expr addUntabulated(Interval range) { return addSymbol({.range = range}, /*tabulated=*/false); }
  Expr addDataDependent(std::string name, std::optional<Expr> lower, std::optional<Expr> upper);

  const Symbol& symbol(size_t index) const { return symbols_[index]; }
  void setBoundAlias(size_t index, std::string alias) { symbols_[index].boundAlias = std::move(alias); }
  size_t symbolCount() const { return symbols_.size(); }

  /// For the simplifier: the stored form of a node whose op, constant, operands and coefficients are set.
  /// That is a constant or a shorter formula where the node's bounds or table show one.
  static Expr intern(ExprNode node);

 private:
  Expr addSymbol(Symbol symbol, bool tabulated = true);
  Expr store(ExprNode node);
  void describe(ExprNode& node);
  Expr shortestEquivalent(const ExprNode& node);

  std::deque<Symbol> symbols_;
  std::vector<Expr> symbolExprs_;
  std::deque<ExprNode> nodes_;
  size_t tabulatedValues_ = 0;
  /// From the hash of a node's form to the node, and what it simplified to.
  std::unordered_multimap<size_t, std::pair<const ExprNode*, Expr>> byForm_;
};

}  // namespace memplan
