#include "core/interval.h"

#include "core/error.h"

namespace memplan {
namespace {

/// `b` is positive.
Interval quotientByPositive(Interval a, Interval b) {
  const int64_t lo = a.lo <= -kInfinity ? -kInfinity : floorQuotient(a.lo, a.lo < 0 ? b.lo : b.hi);
  const int64_t hi = a.hi == kInfinity ? kInfinity : floorQuotient(a.hi, a.hi < 0 ? b.hi : b.lo);
  return {b.hi == kInfinity ? std::min<int64_t>(lo, 0) : lo, hi};
}

Interval negated(Interval a) { return a * Interval::of(-1); }

}  // namespace

int64_t checkedAdd(int64_t a, int64_t b) {
  const __int128 sum = static_cast<__int128>(a) + b;
  if (sum != saturate(sum)) throw Overflow();
  return static_cast<int64_t>(sum);
}

int64_t checkedMul(int64_t a, int64_t b) {
  const __int128 product = static_cast<__int128>(a) * b;
  if (product != saturate(product)) throw Overflow();
  return static_cast<int64_t>(product);
}

int64_t floorQuotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return saturatingMul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floorRemainder(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Interval operator+(Interval a, Interval b) {
  return {a.lo <= -kInfinity || b.lo <= -kInfinity ? -kInfinity : saturatingAdd(a.lo, b.lo),
          a.hi == kInfinity || b.hi == kInfinity ? kInfinity : saturatingAdd(a.hi, b.hi)};
}

Interval operator*(Interval a, Interval b) {
  const auto [lo, hi] = std::minmax(
      {saturatingMul(a.lo, b.lo), saturatingMul(a.lo, b.hi), saturatingMul(a.hi, b.lo), saturatingMul(a.hi, b.hi)});
  return {lo, hi};
}

Interval floorQuotient(Interval a, Interval b) {
  if (b.lo > 0) return quotientByPositive(a, b);
  if (b.hi < 0) return quotientByPositive(negated(a), negated(b));
  Interval result = Interval::of(0);
  if (b.hi > 0) result = hull(result, floorQuotient(a, Interval{1, b.hi}));
  if (b.lo < 0) result = hull(result, floorQuotient(a, Interval{b.lo, -1}));
  return result;
}

Interval floorRemainder(Interval a, Interval b) {
  if (b.isPoint() && a.isFinite() && b.lo != 0 && floorQuotient(a.lo, b.lo) == floorQuotient(a.hi, b.lo)) {
    return {floorRemainder(a.lo, b.lo), floorRemainder(a.hi, b.lo)};
  }
  Interval result = {b.lo < 0 ? b.lo + 1 : 0, b.hi > 0 ? b.hi - 1 : 0};
  if (b.lo <= -kInfinity) result.lo = -kInfinity;
  if (b.hi == kInfinity) result.hi = kInfinity;
  if (a.lo >= 0) result.hi = std::min(result.hi, a.hi);
  return result;
}

}  // namespace memplan
