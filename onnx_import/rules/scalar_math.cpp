#include "onnx_import/rules/scalar_math.h"

#include <cmath>

#include "core/float_expr.h"

namespace memplan {
namespace {

std::optional<Expr> integerPower(Expr base, Expr exponent) {
  constexpr int64_t kMostFactors = 8;
  if (exponent.isConstant() && exponent.value() >= 0 && exponent.value() <= kMostFactors) {
    return product(Dims(exponent.value(), base));
  }
  constexpr Precision kWide = Precision::Double;
  return floatToInt(floatBinary(Op::FloatPow, intToFloat(base, kWide), intToFloat(exponent, kWide), kWide));
}

std::optional<Expr> applyToIntegers(BinaryOp op, Expr a, Expr b) {
  const bool divides = op == BinaryOp::Div || op == BinaryOp::FloorMod || op == BinaryOp::TruncMod;
  if (divides && b == 0) return std::nullopt;
  switch (op) {
    case BinaryOp::Add:
      return a + b;
    case BinaryOp::Sub:
      return a - b;
    case BinaryOp::Mul:
      return a * b;
    case BinaryOp::Div:
      return truncDiv(a, b);
    case BinaryOp::FloorMod:
      return floorMod(a, b);
    case BinaryOp::TruncMod:
      return a.bounds().lo >= 0 && b.bounds().lo >= 0 ? floorMod(a, b) : a - truncDiv(a, b) * b;
    case BinaryOp::Pow:
      return integerPower(a, b);
    case BinaryOp::Min:
    case BinaryOp::And:
      return minimum(a, b);
    case BinaryOp::Max:
    case BinaryOp::Or:
      return maximum(a, b);
    case BinaryOp::Xor:
      return logicalNot(equal(a, b));
    case BinaryOp::Equal:
      return equal(a, b);
    case BinaryOp::Less:
      return less(a, b);
    case BinaryOp::LessOrEqual:
      return lessEqual(a, b);
    default:
      return std::nullopt;
  }
}

std::optional<Expr> applyToFloats(BinaryOp op, Precision precision, Expr a, Expr b) {
  const auto apply = [&](Op floatOp, Expr left, Expr right) { return floatBinary(floatOp, left, right, precision); };
  switch (op) {
    case BinaryOp::Add:
      return apply(Op::FloatAdd, a, b);
    case BinaryOp::Sub:
      return apply(Op::FloatSub, a, b);
    case BinaryOp::Mul:
      return apply(Op::FloatMul, a, b);
    case BinaryOp::Div:
      return apply(Op::FloatDiv, a, b);
    case BinaryOp::Pow:
      return apply(Op::FloatPow, a, b);
    case BinaryOp::Min:
      return apply(Op::FloatMin, a, b);
    case BinaryOp::Max:
      return apply(Op::FloatMax, a, b);
    case BinaryOp::TruncMod: {
      // Exporters take the remainder of sizes in floats; of whole numbers it is exact.
      const Expr top = floatToInt(a);
      const Expr bottom = floatToInt(b);
      if (intToFloat(top, precision) != a || intToFloat(bottom, precision) != b) return std::nullopt;
      const auto rest = applyToIntegers(op, top, bottom);
      return rest ? std::optional(intToFloat(*rest, precision)) : std::nullopt;
    }
    case BinaryOp::Equal:
      return logicalNot(logicalOr(floatLess(a, b), floatLess(b, a)));
    case BinaryOp::Less:
      return floatLess(a, b);
    case BinaryOp::LessOrEqual:
      return logicalNot(floatLess(b, a));
    default:
      return std::nullopt;
  }
}

std::optional<Expr> applyToFloat(std::string_view op, Precision precision, Expr a) {
  const Expr zero = floatConstant(0);
  if (op == "Floor") return floatUnary(Op::FloatFloor, a, precision);
  if (op == "Ceil") return floatUnary(Op::FloatCeil, a, precision);
  if (op == "Round") return floatUnary(Op::FloatRound, a, precision);
  if (op == "Sqrt") return floatUnary(Op::FloatSqrt, a, precision);
  if (op == "Reciprocal") return floatBinary(Op::FloatDiv, floatConstant(1), a, precision);
  if (op == "Relu") return floatBinary(Op::FloatMax, a, zero, precision);
  if (op == "Neg") return floatBinary(Op::FloatSub, zero, a, precision);
  if (op == "Abs") return floatBinary(Op::FloatMax, a, floatBinary(Op::FloatSub, zero, a, precision), precision);
  if (op == "Sign") return intToFloat(floatLess(zero, a) - floatLess(a, zero), precision);
  const auto number = floatValue(a);
  if (!number || (op != "Log" && op != "Exp")) return std::nullopt;
  return floatUnary(Op::FloatNarrow, floatConstant(op == "Log" ? std::log(*number) : std::exp(*number)), precision);
}

/// A size is taken to fit 32 bits where a model casts it so: past that the model is broken anyway.
std::optional<Expr> wrapInto(DataType type, Expr integer) {
  const Interval limits = *integerRange(type);
  if (limits.contains(integer.bounds().lo) && limits.contains(integer.bounds().hi)) return integer;
  if (bitsOf(type) == 64) return integer.isConstant() ? std::nullopt : std::optional(integer);
  if (bitsOf(type) == 32 && !integer.isConstant()) return integer;
  return floorMod(floorMod(integer, limits.count()) - limits.lo, limits.count()) + limits.lo;
}

}  // namespace

std::optional<Expr> applyBinary(BinaryOp op, DataType type, Expr a, Expr b) {
  if (op == BinaryOp::Greater) return applyBinary(BinaryOp::Less, type, b, a);
  if (op == BinaryOp::GreaterOrEqual) return applyBinary(BinaryOp::LessOrEqual, type, b, a);
  if (const auto precision = precisionOf(type)) return applyToFloats(op, *precision, a, b);
  const auto result = isInteger(type) ? applyToIntegers(op, a, b) : std::nullopt;
  return result && !isComparison(op) ? wrapInto(type, *result) : result;
}

std::optional<ElementRange> applyBinary(BinaryOp op, const ElementRange& a, const ElementRange& b) {
  // Both ends stay sure to occur only if one operand is the same everywhere.
  const bool attained = (a.attained && b.lo == b.hi) || (b.attained && a.lo == a.hi);
  const bool positive = a.lo.bounds().lo >= 0 && b.lo.bounds().lo >= 0;
  if (op == BinaryOp::Add) return ElementRange{a.lo + b.lo, a.hi + b.hi, attained};
  if (op == BinaryOp::Sub) return ElementRange{a.lo - b.hi, a.hi - b.lo, attained};
  if (op == BinaryOp::Min) return ElementRange{minimum(a.lo, b.lo), minimum(a.hi, b.hi), attained};
  if (op == BinaryOp::Max) return ElementRange{maximum(a.lo, b.lo), maximum(a.hi, b.hi), attained};
  if (!positive) return std::nullopt;
  if (op == BinaryOp::Mul) return ElementRange{a.lo * b.lo, a.hi * b.hi, attained};
  if (b.lo.bounds().lo == 0) return std::nullopt;
  if (op == BinaryOp::Div) return ElementRange{floorDiv(a.lo, b.hi), floorDiv(a.hi, b.lo), attained};
  if (op == BinaryOp::FloorMod || op == BinaryOp::TruncMod) return ElementRange{0, minimum(a.hi, b.hi - 1)};
  return std::nullopt;
}

std::optional<Expr> applyUnary(std::string_view op, DataType type, Expr a) {
  if (const auto precision = precisionOf(type)) return applyToFloat(op, *precision, a);
  if (!isInteger(type)) return std::nullopt;
  if (op == "Not") return logicalNot(a);
  if (op == "Neg") return -a;
  if (op == "Abs") return maximum(a, -a);
  if (op == "Relu") return maximum(a, 0);
  if (op == "Sign") return clamp(a, -1, 1);
  return std::nullopt;
}

std::optional<Expr> castElement(Expr element, DataType from, DataType to) {
  if (from == to) return element;
  const auto fromPrecision = precisionOf(from);
  if (!fromPrecision && !isInteger(from)) return std::nullopt;
  if (to == DataType::Bool) {
    return logicalNot(*applyBinary(BinaryOp::Equal, from, element, fromPrecision ? floatConstant(0) : 0));
  }
  if (isInteger(to)) return wrapInto(to, fromPrecision ? floatToInt(element) : element);
  const auto precision = precisionOf(to);
  if (!precision) return std::nullopt;
  return fromPrecision ? floatUnary(Op::FloatNarrow, element, *precision) : intToFloat(element, *precision);
}

}  // namespace memplan
