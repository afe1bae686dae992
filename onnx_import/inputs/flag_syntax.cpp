#include "onnx_import/inputs/flag_syntax.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"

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

Assignment parseAssignment(std::string_view text, std::string_view flag, std::string_view example) {
  const size_t sign = text.rfind('=');
  if (sign == std::string_view::npos || trim(text.substr(0, sign)).empty()) {
    throw BadInput(fmt::format("{}: {} lacks a name and '='; write it as {} {}", flag, quote(text), flag, example));
  }
  return {std::string(trim(text.substr(0, sign))), std::string(trim(text.substr(sign + 1)))};
}

std::vector<std::pair<std::string, int64_t>> parseCoordinates(std::string_view text, std::string_view flag) {
  std::vector<std::pair<std::string, int64_t>> coordinates;
  if (trim(text).empty()) return coordinates;
  for (size_t start = 0; start < text.size();) {
    // A comma ends a piece only after its '=': a name may hold one, as in "Max(1, n)".
    const size_t end = std::min(text.find(',', text.find('=', start)), text.size());
    const Assignment given = parseAssignment(text.substr(start, end - start), flag, "batch=2,height=450");
    const int64_t value = parseInteger(given.value, flag);
    if (value < 0) throw BadInput(fmt::format("{}: {} is negative; give a size from 0", flag, quote(given.name)));
    for (const auto& earlier : coordinates) {
      if (earlier.first == given.name) throw BadInput(fmt::format("{}: {} is given twice", flag, quote(given.name)));
    }
    coordinates.emplace_back(given.name, value);
    start = end + 1;
  }
  return coordinates;
}

std::vector<std::string> splitAxes(std::string_view text) {
  std::string plain = lowercase(text);
  constexpr std::string_view kTimes = "\u00d7";
  for (size_t at = plain.find(kTimes); at != std::string::npos; at = plain.find(kTimes)) {
    plain.replace(at, kTimes.size(), "x");
  }
  std::vector<std::string> parts;
  if (trim(plain).empty()) return parts;
  for (const std::string_view part : split(plain, 'x')) parts.emplace_back(part);
  return parts;
}

Resolutions Resolutions::parse(std::string_view text) {
  Resolutions result;
  IntSet eitherSide;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string> sides = splitAxes(item);
    if (sides.size() > 2) {
      throw BadInput(fmt::format("--res: {} has more than two sides; give HEIGHTxWIDTH, or use --shape", quote(item)));
    }
    if (sides.size() == 2) {
      result.boxes.push_back({IntSet::parse(sides[0], "--res"), IntSet::parse(sides[1], "--res")});
    } else {
      eitherSide.add(IntSet::parse(item, "--res"));
    }
  }
  if (!eitherSide.empty()) result.boxes.push_back({eitherSide, eitherSide});
  const Sides all = result.hull();
  if (all.heights.contains(0) || all.widths.contains(0)) throw BadInput("--res: an image has no side of 0; start at 1");
  return result;
}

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

}  // namespace memplan
