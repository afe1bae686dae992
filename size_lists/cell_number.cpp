#include "size_lists/cell_number.h"

#include <llvm/ADT/StringExtras.h>

#include <charconv>
#include <cmath>

namespace memplan {
namespace {

using llvm::StringRef;

CellNumber plainNumber(StringRef text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return {};
  return {CellNumber::Status::Read, value};
}

bool isAllDigits(StringRef text) { return !text.empty() && llvm::all_of(text, llvm::isDigit); }

/// The digits of "1,234,567", or nothing where `mark` does not part them in threes.
std::string withoutGrouping(StringRef text, StringRef mark) {
  llvm::SmallVector<StringRef, 4> groups;
  text.split(groups, mark);
  if (groups.size() < 2 || !isAllDigits(groups[0]) || groups[0].size() > 3 || groups[0][0] == '0') return "";
  for (const StringRef group : llvm::drop_begin(groups)) {
    if (group.size() != 3 || !isAllDigits(group)) return "";
  }
  return llvm::join(groups, "");
}

/// For a number such as 1,024 or 1.024, which has two readings.
CellNumber oneMarkAndThreeDigits(StringRef text, Quantity quantity, char delimiter) {
  const char mark = text[text.size() - 4];
  const StringRef whole = text.drop_back(4);
  const StringRef tail = text.take_back(3);
  const CellNumber grouped = plainNumber((whole + tail).str());
  const CellNumber decimal = plainNumber((whole + "." + tail).str());
  if (quantity == Quantity::Pixels && tail != "000" && delimiter != ',') return grouped;
  // As a whole number, 1.000 is either; reading it as 1 would plan for far too little.
  if (mark == '.' && delimiter == '\t' && tail == "000" && quantity != Quantity::Seconds)
    return {CellNumber::Status::Ambiguous};
  if (mark == '.' && delimiter != ';') return decimal;
  const bool commaGroups = mark == ',' && delimiter == ',';
  if (commaGroups != (quantity == Quantity::Seconds)) return commaGroups ? grouped : decimal;
  return {CellNumber::Status::Ambiguous};
}

}  // namespace

CellNumber readCellNumber(std::string_view cell, Quantity quantity, char delimiter) {
  StringRef text(cell.data(), cell.size());
  if (isAllDigits(text)) return plainNumber(text);
  if (quantity == Quantity::Pixels) text.consume_back_insensitive("px");
  if (quantity == Quantity::Seconds && !text.consume_back_insensitive("sec")) text.consume_back_insensitive("s");
  text.consume_front("+");
  text = text.trim();

  const size_t point = text.find_last_of(".,");
  const StringRef whole = text.substr(0, point);
  const std::string fraction = point == StringRef::npos ? "" : "." + text.substr(point + 1).str();
  for (const StringRef mark : {",", ".", " ", "'", "\u00A0", "\u202F", "\u2019"}) {
    if (const std::string digits = withoutGrouping(text, mark); !digits.empty()) {
      const bool twoReadings = point != StringRef::npos && text.size() == digits.size() + 1;
      return twoReadings ? oneMarkAndThreeDigits(text, quantity, delimiter) : plainNumber(digits);
    }
    if (point == StringRef::npos || text[point] == mark[0]) continue;
    if (const std::string digits = withoutGrouping(whole, mark); !digits.empty()) return plainNumber(digits + fraction);
  }
  return plainNumber(whole.str() + fraction);
}

}  // namespace memplan
