#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/expr.h"

namespace memplan {

/// Writes formulas in Python's syntax. Long parts get a name (t1, t2, ...), which `definitions` explains.
class ExprPrinter {
 public:
  struct Definition {
    std::string name;
    std::string formula;
  };

  /// Names only parts so long that writing them out again and again could exhaust memory.
  ExprPrinter() = default;
  /// Also names the long parts that occur more than once in `roots`.
  explicit ExprPrinter(llvm::ArrayRef<Expr> roots);

  std::string print(Expr expr);
  /// "[batch, 64, height // 2]".
  std::string print(llvm::ArrayRef<Expr> shape);
  /// The names that the output so far uses, each after those that it needs.
  const std::vector<Definition>& definitions() const { return definitions_; }

 private:
  /// Loosest first.
  enum class Binding : uint8_t { Choice, Or, And, Not, Comparison, Sum, Product, Atom };
  struct Text {
    std::string text;
    Binding binding = Binding::Atom;
  };

  std::string operand(Expr expr, Binding atLeast);
  std::string factor(Expr expr);
  const Text& render(const ExprNode& node);
  Text spell(const ExprNode& node);
  Text spellSum(const ExprNode& node);
  Text spellComparison(const ExprNode& node);
  Text spellFloat(const ExprNode& node);

  std::map<const ExprNode*, int> uses_;
  std::map<const ExprNode*, Text> rendered_;
  std::vector<Definition> definitions_;
};

inline std::string toString(Expr expr) { return ExprPrinter().print(expr); }

}  // namespace memplan
