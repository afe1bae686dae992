#include "core/int_set.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

int64_t parseSize(std::string_view text, std::string_view whole, std::string_view flag) {
  if (trim(text).empty() || trim(text).find_first_not_of("0123456789") != std::string_view::npos) {
    throw BadInput(fmt::format("{}: {} is not a range; write N, A..B or A..B:STEP", flag, quote(whole)));
  }
  const int64_t size = parseInteger(text, flag);
  if (size > limits::kDimension) {
    throw BadInput(fmt::format("{}: {} is so large that sizes would overflow 64 bits; the limit is 2^40", flag, size));
  }
  return size;
}

void addPiece(IntSet& set, std::string_view text, std::string_view flag) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return set.add(Interval::of(parseSize(text, text, flag)));
  const std::string_view rest = text.substr(dots + 2);
  const size_t colon = rest.find(':');
  const int64_t lo = parseSize(text.substr(0, dots), text, flag);
  const int64_t hi = parseSize(rest.substr(0, colon), text, flag);
  const int64_t step = colon == std::string_view::npos ? 1 : parseSize(rest.substr(colon + 1), text, flag);
  if (lo > hi) throw BadInput(fmt::format("{}: the range {} is reversed; write {}..{}", flag, quote(text), hi, lo));
  if (step == 1) return set.add({lo, hi});
  if (step == 0 || roundUp(lo, step) > hi) {
    throw BadInput(fmt::format("{}: {} holds no multiple of {}; widen it or change the step", flag, quote(text), step));
  }
  if ((hi - lo) / step + set.intervals().size() > limits::kRangePieces) {
    throw BadInput(fmt::format("{}: {} has over {} separate values; drop the step", flag, quote(text),
                               withCommas(limits::kRangePieces)));
  }
  IntSet multiples;
  for (int64_t value = roundUp(lo, step); value <= hi; value += step) multiples.add(Interval::of(value));
  set.add(multiples);
}

}  // namespace

IntSet IntSet::parse(std::string_view text, std::string_view flag) {
  IntSet set;
  for (const std::string_view piece : split(text, ',')) addPiece(set, piece, flag);
  if (set.empty()) addPiece(set, text, flag);
  return set;
}

void IntSet::add(Interval range) {
  if (range.lo > range.hi) return;
  const auto first = std::partition_point(intervals_.begin(), intervals_.end(),
                                          [&](Interval piece) { return saturatingAdd(piece.hi, 1) < range.lo; });
  auto last = first;
  for (; last != intervals_.end() && last->lo <= saturatingAdd(range.hi, 1); ++last)
    range = memplan::hull(range, *last);
  intervals_.insert(intervals_.erase(first, last), range);
}

void IntSet::add(const IntSet& other) {
  std::vector<Interval> pieces;
  std::merge(intervals_.begin(), intervals_.end(), other.intervals_.begin(), other.intervals_.end(),
             std::back_inserter(pieces), [](Interval a, Interval b) { return a.lo < b.lo; });
  intervals_.clear();
  for (const Interval piece : pieces) add(piece);
}

IntSet IntSet::within(Interval range) const { return intersect(IntSet(range)); }

IntSet IntSet::intersect(const IntSet& other) const {
  IntSet common;
  auto a = intervals_.begin();
  auto b = other.intervals_.begin();
  while (a != intervals_.end() && b != other.intervals_.end()) {
    common.add({std::max(a->lo, b->lo), std::min(a->hi, b->hi)});
    ++(a->hi < b->hi ? a : b);
  }
  return common;
}

int64_t IntSet::count() const {
  int64_t total = 0;
  for (const Interval piece : intervals_) total = saturatingAdd(total, piece.count());
  return total;
}

std::optional<int64_t> IntSet::atOrAbove(int64_t value) const {
  const auto piece =
      std::partition_point(intervals_.begin(), intervals_.end(), [&](Interval p) { return p.hi < value; });
  return piece == intervals_.end() ? std::nullopt : std::optional(std::max(value, piece->lo));
}

std::optional<int64_t> IntSet::atOrBelow(int64_t value) const {
  const auto piece =
      std::partition_point(intervals_.rbegin(), intervals_.rend(), [&](Interval p) { return p.lo > value; });
  return piece == intervals_.rend() ? std::nullopt : std::optional(std::min(value, piece->hi));
}

int64_t IntSet::nth(int64_t index) const {
  for (const Interval piece : intervals_) {
    if (index < piece.count()) return piece.lo + index;
    index -= piece.count();
  }
  throw std::out_of_range("IntSet::nth");
}

std::string IntSet::toString() const {
  if (intervals_.size() > 3) {
    const int64_t step = intervals_[1].lo - intervals_[0].lo;
    int64_t next = roundUp(intervals_[0].lo, step);
    const auto isNextMultiple = [&](Interval piece) { return piece == Interval::of((next += step) - step); };
    if (std::all_of(intervals_.begin(), intervals_.end(), isNextMultiple)) {
      return fmt::format("{}..{}:{}", hull().lo, hull().hi, step);
    }
  }
  std::vector<std::string> pieces;
  pieces.reserve(intervals_.size());
  for (const Interval piece : intervals_) {
    pieces.push_back(piece.isPoint() ? std::to_string(piece.lo) : fmt::format("{}..{}", piece.lo, piece.hi));
  }
  return join(pieces, ",");
}

}  // namespace memplan
