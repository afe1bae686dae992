#include "core/expr_pool.h"

#include <fmt/core.h>
#include <llvm/ADT/Hashing.h>

#include "core/error.h"
#include "core/limits.h"

namespace memplan {
namespace {

/// Tables only sharpen formulas, so past 128 MiB of them the pool does without.
constexpr size_t kTabulatedValues = size_t{16} << 20;
/// Small enough that fitting a formula to a table cannot overflow.
constexpr int64_t kFittedMagnitude = int64_t{1} << 20;

size_t hashForm(const ExprNode& node) {
  llvm::hash_code hash = llvm::hash_combine(node.op, node.constant);
  for (const Expr operand : node.operands) hash = llvm::hash_combine(hash, operand.node(), operand.value());
  for (const int64_t coefficient : node.coefficients) hash = llvm::hash_combine(hash, coefficient);
  return hash;
}

bool sameForm(const ExprNode& a, const ExprNode& b) {
  return a.op == b.op && a.constant == b.constant && a.operands == b.operands && a.coefficients == b.coefficients;
}

void summariseTable(ExprNode& node) {
  node.tableRises = std::is_sorted(node.table.begin(), node.table.end());
  node.tableFalls = std::is_sorted(node.table.rbegin(), node.table.rend());
  node.bounds = node.tableBounds({node.tableStart, node.tableStart + std::ssize(node.table) - 1});
}

void tabulate(ExprNode& node, Interval range) {
  node.tableStart = range.lo;
  node.table.resize(range.count());
  llvm::SmallVector<int64_t, 4> operands(node.operands.size());
  for (size_t row = 0; row < node.table.size(); ++row) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Expr operand = node.operands[i];
      operands[i] = operand.isConstant() ? operand.value() : operand.node()->table[row];
    }
    node.table[row] = applyOp(node, operands);
  }
  summariseTable(node);
}

/// Whether the node already reads `k * ((x + b) // c) + d`, or is a product, which stays factored.
bool isPlain(const ExprNode& node) {
  if (node.op == Op::Product || node.op == Op::AtMostZero || node.op == Op::IsZero) return true;
  if (node.op == Op::Sum) return node.operands.size() == 1;
  if (node.op != Op::Div || !node.operands[1].isConstant()) return false;
  const ExprNode* inner = node.operands[0].node();
  if (inner->op == Op::Sum && inner->operands.size() == 1 && inner->coefficients[0] == 1) {
    inner = inner->operands[0].node();
  }
  return inner->op == Op::Symbol;
}

/// The formula `k * ((x + b) // c) + d` of a table with even steps, if it has at least two.
std::optional<Expr> fitStaircase(const ExprNode& node, Expr x) {
  const std::vector<int64_t>& table = node.table;
  if (!node.tableRises && !node.tableFalls) return std::nullopt;
  if (node.bounds.lo < -kFittedMagnitude || node.bounds.hi > kFittedMagnitude) return std::nullopt;
  const auto first = std::adjacent_find(table.begin(), table.end(), std::not_equal_to<>()) + 1;
  const auto beforeSecond = std::adjacent_find(first, table.end(), std::not_equal_to<>());
  if (beforeSecond == table.end() && table.size() > 2) return std::nullopt;
  const int64_t run = table.size() == 2 ? 1 : beforeSecond + 1 - first;
  const int64_t rise = *first - table.front();
  const int64_t firstRow = first - table.begin();
  for (int64_t row = 0; row < std::ssize(table); ++row) {
    if (table[row] != *first + rise * floorQuotient(row - firstRow, run)) return std::nullopt;
  }
  return floorDiv(x - (node.tableStart + firstRow), run) * rise + *first;
}

}  // namespace

Expr ExprPool::addDimension(std::string name, Interval range) {
  return addSymbol({.name = std::move(name), .range = range});
}

Expr ExprPool::addDataDependent(std::string name, std::optional<Expr> lower, std::optional<Expr> upper) {
  if (lower && lower == upper) return *lower;
  Interval range = {lower ? lower->bounds().lo : -kInfinity, upper ? upper->bounds().hi : kInfinity};
  range.lo = std::min(range.lo, range.hi);
  return addSymbol({.name = std::move(name), .range = range, .dataDependent = true, .lower = lower, .upper = upper});
}

Expr ExprPool::addSymbol(Symbol symbol, bool tabulated) {
  ExprNode& node = nodes_.emplace_back();
  node.pool = this;
  node.id = static_cast<uint32_t>(nodes_.size() - 1);
  node.onlySymbol = static_cast<int>(symbols_.size());
  node.constant = node.onlySymbol;
  node.dataDependent = symbol.dataDependent;
  node.bounds = symbol.range;
  if (tabulated && !symbol.dataDependent && symbol.range.count() <= limits::kTabulatedRange) {
    node.tableStart = symbol.range.lo;
    for (int64_t value = symbol.range.lo; value <= symbol.range.hi; ++value) node.table.push_back(value);
    summariseTable(node);
  }
  symbols_.push_back(std::move(symbol));
  return symbolExprs_.emplace_back(node.bounds.isPoint() ? Expr(node.bounds.lo) : Expr::fromNode(node));
}

Expr ExprPool::intern(ExprNode node) {
  for (const Expr operand : node.operands) {
    if (!operand.isConstant()) return operand.node()->pool->store(std::move(node));
  }
  llvm::SmallVector<int64_t, 4> values;
  for (const Expr operand : node.operands) values.push_back(operand.value());
  return applyOp(node, values);
}

Expr ExprPool::store(ExprNode node) {
  const size_t hash = hashForm(node);
  for (auto [entry, end] = byForm_.equal_range(hash); entry != end; ++entry) {
    if (sameForm(*entry->second.first, node)) return entry->second.second;
  }
  describe(node);
  const ExprNode& stored = nodes_.emplace_back(std::move(node));
  const Expr result = shortestEquivalent(stored);
  byForm_.emplace(hash, std::pair(&stored, result));
  return result;
}

void ExprPool::describe(ExprNode& node) {
  node.pool = this;
  node.id = static_cast<uint32_t>(nodes_.size());
  llvm::SmallVector<Interval, 4> bounds;
  std::optional<int> symbol;
  bool tabulated = tabulatedValues_ < kTabulatedValues;
  for (const Expr operand : node.operands) {
    bounds.push_back(operand.bounds());
    if (operand.isConstant()) continue;
    const ExprNode& inner = *operand.node();
    symbol = symbol.value_or(inner.onlySymbol) == inner.onlySymbol ? inner.onlySymbol : kSeveralSymbols;
    node.depth = std::max(node.depth, inner.depth + 1);
    node.dataDependent |= inner.dataDependent;
    tabulated &= !inner.table.empty();
  }
  if (node.depth > limits::kExprDepth || nodes_.size() > limits::kExprNodes) {
    throw Undecided(fmt::format("the shape formulas pass the limit of {} terms or {} levels; fix some dimensions",
                                limits::kExprNodes, limits::kExprDepth));
  }
  node.onlySymbol = symbol.value_or(kSeveralSymbols);
  node.bounds = applyOp(node, bounds);
  if (tabulated && node.onlySymbol != kSeveralSymbols && node.bounds.isFinite()) {
    tabulate(node, symbols_[node.onlySymbol].range);
    tabulatedValues_ += node.table.size();
  }
}

Expr ExprPool::shortestEquivalent(const ExprNode& node) {
  if (node.bounds.isPoint()) {
    if (!node.bounds.isFinite()) throw Overflow();
    return node.bounds.lo;
  }
  if (!node.table.empty() && !yieldsFloat(node.op) && !isPlain(node)) {
    if (const auto fitted = fitStaircase(node, symbolExprs_[node.onlySymbol])) return *fitted;
  }
  return Expr::fromNode(node);
}

}  // namespace memplan
