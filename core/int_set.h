#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/interval.h"

namespace memplan {

/// The values that a dimension may take, as ascending intervals that neither touch nor overlap.
class IntSet {
 public:
  IntSet() = default;
  explicit IntSet(Interval range) { add(range); }
  /// `N`, `A..B`, `A..B:STEP` or a comma list of these. Throws BadInput, which names `flag`.
  static IntSet parse(std::string_view text, std::string_view flag);

  /// Quickest in ascending order.
  void add(Interval range);
  void add(const IntSet& other);
  IntSet within(Interval range) const;
  IntSet intersect(const IntSet& other) const;

  const std::vector<Interval>& intervals() const { return intervals_; }
  bool empty() const { return intervals_.empty(); }
  /// Not for an empty set.
  Interval hull() const { return {intervals_.front().lo, intervals_.back().hi}; }
  int64_t count() const;
  bool contains(int64_t value) const { return atOrAbove(value) == value; }
  std::optional<int64_t> atOrAbove(int64_t value) const;
  std::optional<int64_t> atOrBelow(int64_t value) const;
  /// The member with `index` smaller ones; `index` is below `count()`.
  int64_t nth(int64_t index) const;

  /// In the syntax of `parse`.
  std::string toString() const;
  bool operator==(const IntSet&) const = default;

 private:
  std::vector<Interval> intervals_;
};

}  // namespace memplan
