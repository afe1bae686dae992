#pragma once

#include <string_view>

#include "core/value.h"

/// The arithmetic of element-wise operators on one tracked element. Each result is empty where it is not known.
namespace memplan {

enum class BinaryOp : uint8_t {
  Untracked,
  Add,
  Sub,
  Mul,
  Div,
  FloorMod,
  TruncMod,
  Pow,
  Min,
  Max,
  And,
  Or,
  Xor,
  // From here on the result is a bool.
  Equal,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
};

inline bool isComparison(BinaryOp op) { return op >= BinaryOp::Equal; }

std::optional<Expr> applyBinary(BinaryOp op, DataType type, Expr a, Expr b);
std::optional<ElementRange> applyBinary(BinaryOp op, const ElementRange& a, const ElementRange& b);
/// `op` is the operator's name.
std::optional<Expr> applyUnary(std::string_view op, DataType type, Expr a);
std::optional<Expr> castElement(Expr element, DataType from, DataType to);

}  // namespace memplan
