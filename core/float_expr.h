#pragma once

#include "core/expr_node.h"

/// Formulas over floats. Exporters compute shapes in float32, and a size can depend on how a step rounds.
/// A float travels in an Expr as an order-preserving encoding of its double: the functions of expr.h do not apply.
namespace memplan {

enum class Precision : uint8_t { BFloat16, Half, Single, Double };

Expr floatConstant(double value);
std::optional<double> floatValue(Expr encoded);

Expr intToFloat(Expr integer, Precision precision);
/// Rounds toward zero. Gives plain integer arithmetic wherever no rounding can change the result.
Expr floatToInt(Expr encoded);
Expr floatLess(Expr a, Expr b);
/// `op` is one of FloatAdd to FloatPow.
Expr floatBinary(Op op, Expr a, Expr b, Precision precision);
/// `op` is one of FloatSqrt to FloatNarrow.
Expr floatUnary(Op op, Expr a, Precision precision);

/// For applyOp. Unary operators ignore `b`.
int64_t applyFloatOp(Op op, Precision precision, int64_t a, int64_t b);
Interval boundFloatOp(Op op, Precision precision, Interval a, Interval b);

}  // namespace memplan
