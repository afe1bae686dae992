#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace memplan {

constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();

/// Saturating arithmetic: results stop at +-kInfinity.
inline int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kInfinity, kInfinity));
}
inline int64_t saturatingAdd(int64_t a, int64_t b) { return saturate(static_cast<__int128>(a) + b); }
inline int64_t saturatingMul(int64_t a, int64_t b) { return saturate(static_cast<__int128>(a) * b); }

/// These throw Overflow.
int64_t checkedAdd(int64_t a, int64_t b);
int64_t checkedMul(int64_t a, int64_t b);

/// As in Python, but a zero divisor gives 0 so that rejected shapes can still be evaluated.
int64_t floorQuotient(int64_t a, int64_t b);
int64_t floorRemainder(int64_t a, int64_t b);

inline int64_t roundUp(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The integers from `lo` to `hi`, both included. An end at +-kInfinity is open.
/// Arithmetic errs outward: the result holds every value that the operands can give.
struct Interval {
  int64_t lo = -kInfinity;
  int64_t hi = kInfinity;

  static Interval of(int64_t value) { return {value, value}; }
  bool isPoint() const { return lo == hi; }
  bool isFinite() const { return lo > -kInfinity && hi < kInfinity; }
  bool contains(int64_t value) const { return lo <= value && value <= hi; }
  int64_t count() const { return saturate(static_cast<__int128>(hi) - lo + 1); }
  bool operator==(const Interval&) const = default;
};

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
Interval floorQuotient(Interval a, Interval b);
Interval floorRemainder(Interval a, Interval b);
inline Interval hull(Interval a, Interval b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

}  // namespace memplan
