#include "job/inputs.h"

#include <algorithm>

namespace memplan {
namespace {

/// Pairwise, so that a long list stays a shallow formula.
Expr anyHolds(llvm::ArrayRef<Expr> conditions) {
  if (conditions.size() <= 1) return conditions.empty() ? 0 : conditions.front();
  const size_t half = conditions.size() / 2;
  return logicalOr(anyHolds(conditions.take_front(half)), anyHolds(conditions.drop_front(half)));
}

Expr isMember(Expr value, const IntSet& set) {
  std::vector<Expr> pieces;
  for (const Interval piece : set.intervals()) {
    pieces.push_back(piece.isPoint() ? equal(value, piece.lo)
                                     : logicalAnd(lessEqual(piece.lo, value), lessEqual(value, piece.hi)));
  }
  return anyHolds(pieces);
}

}  // namespace

Resolutions::Sides Resolutions::hull() const {
  Sides all;
  for (const Sides& box : boxes) {
    all.heights.add(box.heights);
    all.widths.add(box.widths);
  }
  return all;
}

Expr Resolutions::allow(Expr height, Expr width) const {
  if (boxes.size() == 1) return 1;
  std::vector<Expr> inBox;
  inBox.reserve(boxes.size());
  for (const Sides& box : boxes)
    inBox.push_back(logicalAnd(isMember(height, box.heights), isMember(width, box.widths)));
  return anyHolds(inBox);
}

bool InputRequest::hasValue(std::string_view input) const {
  return std::ranges::any_of(values, [&](const auto& value) { return value.first == input; });
}

}  // namespace memplan
