#include "core/float_expr.h"

#include <array>
#include <bit>
#include <cmath>

#include "core/expr_pool.h"

namespace memplan {
namespace {

int64_t encode(double value) {
  if (std::isnan(value)) return kInfinity;
  const auto magnitude = std::bit_cast<int64_t>(std::fabs(value));
  return value < 0 ? -magnitude : magnitude;
}

double decode(int64_t encoded) {
  const auto magnitude = std::bit_cast<double>(encoded < 0 ? saturatingMul(encoded, -1) : encoded);
  return encoded < 0 ? -magnitude : magnitude;
}

int significantBits(Precision precision) {
  constexpr std::array kBits = {8, 11, 24, 53};
  return kBits[static_cast<size_t>(precision)];
}

double roundTo(Precision precision, double value) {
  if (precision == Precision::Double || !std::isfinite(value)) return value;
  int exponent = 0;
  const int bits = significantBits(precision);
  const double fraction = std::frexp(value, &exponent);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
  const double largest = precision == Precision::Half ? 65504.0 : std::numeric_limits<float>::max();
  return std::fabs(rounded) > largest ? std::copysign(HUGE_VAL, value) : rounded;
}

double compute(Op op, double a, double b) {
  switch (op) {
    case Op::FloatAdd:
      return a + b;
    case Op::FloatSub:
      return a - b;
    case Op::FloatMul:
      return a * b;
    case Op::FloatDiv:
      return a / b;
    case Op::FloatMin:
      return std::min(a, b);
    case Op::FloatMax:
      return std::max(a, b);
    case Op::FloatPow:
      return std::pow(a, b);
    case Op::FloatSqrt:
      return std::sqrt(a);
    case Op::FloatFloor:
      return std::floor(a);
    case Op::FloatCeil:
      return std::ceil(a);
    case Op::FloatRound:
      return std::nearbyint(a);
    default:
      return a;
  }
}

Expr make(Op op, Precision precision, std::initializer_list<Expr> operands) {
  return ExprPool::intern({.op = op, .constant = static_cast<int64_t>(precision), .operands = operands});
}

struct Ratio {
  Expr top;
  Expr bottom;
};

/// With a bit to spare, so that a rounded quotient of two such numbers never crosses an integer.
bool fits(Expr integer, Precision precision) {
  const int64_t limit = int64_t{1} << std::min(significantBits(precision) - 1, 30);
  return integer.bounds().lo > -limit && integer.bounds().hi < limit;
}

/// The value as an integer over a power of two, where no step to it rounds.
std::optional<Ratio> exactRatio(Expr encoded, int depthLeft = 8) {
  if (const auto value = floatValue(encoded)) {
    for (int64_t scale = 1; scale <= 4096 && std::fabs(*value) < 0x1p23; scale *= 2) {
      const double scaled = *value * static_cast<double>(scale);
      if (scaled == std::floor(scaled)) return Ratio{static_cast<int64_t>(scaled), scale};
    }
    return std::nullopt;
  }
  const ExprNode& node = *encoded.node();
  std::optional<Ratio> result;
  if (node.op == Op::IntToFloat) {
    result = Ratio{node.operands[0], 1};
  } else if (depthLeft > 0) {
    const auto a = exactRatio(node.operands.front(), depthLeft - 1);
    const auto b = exactRatio(node.operands.back(), depthLeft - 1);
    if (!a || !b || !fits(a->top, Precision::Double) || !fits(b->top, Precision::Double)) return std::nullopt;
    const bool byPowerOfTwo = b->top.isConstant() && std::has_single_bit(static_cast<uint64_t>(b->top.value()));
    if (node.op == Op::FloatNarrow) result = a;
    if (node.op == Op::FloatAdd) result = Ratio{a->top * b->bottom + b->top * a->bottom, a->bottom * b->bottom};
    if (node.op == Op::FloatSub) result = Ratio{a->top * b->bottom - b->top * a->bottom, a->bottom * b->bottom};
    if (node.op == Op::FloatMul) result = Ratio{a->top * b->top, a->bottom * b->bottom};
    if (node.op == Op::FloatDiv && byPowerOfTwo) result = Ratio{a->top * b->bottom, a->bottom * b->top};
  }
  const auto precision = static_cast<Precision>(node.constant);
  return result && fits(result->top, precision) && fits(result->bottom, precision) ? result : std::nullopt;
}

/// A ratio with the same floor and ceiling as the float.
std::optional<Ratio> ratioForRounding(Expr encoded) {
  if (auto exact = exactRatio(encoded)) return exact;
  const ExprNode* quotient = match(encoded, Op::FloatDiv);
  if (quotient == nullptr) return std::nullopt;
  const auto a = exactRatio(quotient->operands[0]);
  const auto b = exactRatio(quotient->operands[1]);
  if (!a || !b || b->top.bounds().lo <= 0) return std::nullopt;
  const Ratio ratio = {a->top * b->bottom, a->bottom * b->top};
  const auto precision = static_cast<Precision>(quotient->constant);
  return fits(ratio.top, precision) && fits(ratio.bottom, precision) ? std::optional(ratio) : std::nullopt;
}

}  // namespace

Expr floatConstant(double value) { return encode(value); }

std::optional<double> floatValue(Expr encoded) {
  return encoded.isConstant() ? std::optional(decode(encoded.value())) : std::nullopt;
}

Expr intToFloat(Expr integer, Precision precision) { return make(Op::IntToFloat, precision, {integer}); }

Expr floatToInt(Expr encoded) {
  if (const auto ratio = ratioForRounding(encoded)) return truncDiv(ratio->top, ratio->bottom);
  return make(Op::FloatToInt, Precision::Double, {encoded});
}

Expr floatLess(Expr a, Expr b) {
  const auto left = exactRatio(a);
  const auto right = exactRatio(b);
  if (left && right) return less(left->top * right->bottom, right->top * left->bottom);
  return make(Op::FloatLess, Precision::Double, {a, b});
}

Expr floatBinary(Op op, Expr a, Expr b, Precision precision) { return make(op, precision, {a, b}); }

Expr floatUnary(Op op, Expr a, Precision precision) {
  if (op == Op::FloatFloor || op == Op::FloatCeil) {
    if (const auto ratio = ratioForRounding(a)) {
      return intToFloat((op == Op::FloatFloor ? floorDiv : ceilDiv)(ratio->top, ratio->bottom), precision);
    }
  }
  return make(op, precision, {a});
}

int64_t applyFloatOp(Op op, Precision precision, int64_t a, int64_t b) {
  if (op == Op::IntToFloat) return encode(roundTo(precision, static_cast<double>(a)));
  if (op == Op::FloatLess) return decode(a) < decode(b) ? 1 : 0;
  if (op == Op::FloatToInt) {
    if (std::fabs(decode(a)) < 0x1p62) return static_cast<int64_t>(decode(a));
    return a < 0 ? 1 - kInfinity : kInfinity - 1;
  }
  return encode(roundTo(precision, compute(op, decode(a), decode(b))));
}

Interval boundFloatOp(Op op, Precision precision, Interval a, Interval b) {
  // Each operator is monotone in each operand away from these cases, and so is rounding: the corners bound it.
  const bool irregular = !a.isFinite() || !b.isFinite() || (op == Op::FloatDiv && b.contains(0)) ||
                         (op == Op::FloatPow && a.lo <= 0) ||
                         (op == Op::FloatMul && std::isinf(decode(std::max({a.hi, b.hi, -a.lo, -b.lo}))));
  const auto [lo, hi] = std::minmax({applyFloatOp(op, precision, a.lo, b.lo), applyFloatOp(op, precision, a.lo, b.hi),
                                     applyFloatOp(op, precision, a.hi, b.lo), applyFloatOp(op, precision, a.hi, b.hi)});
  if (op == Op::FloatLess && irregular) return {0, 1};
  if (hi == kInfinity || (irregular && !(a.isPoint() && b.isPoint()))) return {};
  return {lo, hi};
}

}  // namespace memplan
