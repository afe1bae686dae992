#include "size_lists/table_row.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace memplan {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool endsLine(char c) { return c == '\n' || c == '\r'; }

void trimCell(std::string& cell) {
  llvm::StringRef text = llvm::StringRef(cell).trim();
  while (text.consume_front("\u00A0") || text.consume_back("\u00A0") || text.consume_front("\uFEFF"))
    text = text.trim();
  if (text.size() != cell.size()) cell = text.str();
}

/// The first quote after `open` that is not doubled.
size_t closingQuote(std::string_view text, size_t open) {
  size_t at = text.find('"', open + 1);
  while (at != kNowhere && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

/// Reads the cell that a quote opens at `at`, and moves past it. False, with `at` as it was, for a stray quote.
bool takeQuotedCell(std::string_view text, size_t& at, Row& row, RowExtent& extent) {
  const size_t close = closingQuote(text, at);
  const size_t next = close == kNowhere ? kNowhere : text.find_first_not_of(row.delimiter == ' ' ? "" : " ", close + 1);
  extent.readToTheEnd |= next == kNowhere;
  if (close == kNowhere || (next != kNowhere && text[next] != row.delimiter && !endsLine(text[next]))) return false;
  for (++at; at < close; at += text[at] == '"' ? 2 : 1) {
    row.cells.back().push_back(text[at]);
    extent.hidesSeparator |= text[at] == row.delimiter || endsLine(text[at]);
  }
  ++at;
  return true;
}

}  // namespace

size_t lineLength(std::string_view text) {
  const size_t end = llvm::find_if(text, endsLine) - text.begin();
  return std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
}

RowExtent splitRow(std::string_view text, Row& row, Quotes quotes) {
  RowExtent extent;
  row.cells.assign(1, "");
  size_t at = 0;
  while (at < text.size() && !endsLine(text[at])) {
    const bool startsCell = row.cells.back().empty();
    if (startsCell && text[at] == '"' && quotes == Quotes::Enclose && takeQuotedCell(text, at, row, extent)) continue;
    const char c = text[at++];
    if (c == ' ' && startsCell) continue;
    if (c == row.delimiter) {
      row.cells.emplace_back();
    } else {
      row.cells.back().push_back(c);
    }
  }
  for (std::string& cell : row.cells) trimCell(cell);
  extent.length = at + lineLength(text.substr(at));
  extent.readToTheEnd |= extent.length == text.size();
  return extent;
}

bool isBlank(const Row& row) { return filledWidth(row) == 0; }

size_t filledWidth(const Row& row) {
  size_t width = row.cells.size();
  while (width > 0 && row.cells[width - 1].empty()) --width;
  return width;
}

bool holdsSizes(const Row& row, const RowLayout& layout) {
  return llvm::all_of(kSizeFields, [&](Field field) {
    if (!layout[field]) return true;
    if (*layout[field] >= row.cells.size()) return false;
    const std::string& cell = row.cells[*layout[field]];
    if (field == Field::Size) return !cell.empty() && llvm::isDigit(cell[0]);
    return readCellNumber(cell, quantityOf(field), row.delimiter).status != CellNumber::Status::NoNumber;
  });
}

}  // namespace memplan
