#include "size_lists/table_sizes.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "core/text.h"

namespace memplan {
namespace {

constexpr uint32_t kHeaderSearchLines = 100;
constexpr size_t kLongestRow = 1 << 24;

/// The start of a file, with the interface of a TextStream.
class HeadStream {
 public:
  explicit HeadStream(std::string_view text) : text_(text) {}
  char peek() const { return text_.empty() ? '\0' : text_.front(); }
  char take() {
    const char taken = peek();
    if (taken != '\0') text_.remove_prefix(1);
    if (taken == '\n' || (taken == '\r' && peek() != '\n')) ++line_;
    return taken;
  }
  uint32_t line() const { return line_; }

 private:
  std::string_view text_;
  uint32_t line_ = 1;
};

template <typename Stream>
void skipLine(Stream& stream) {
  for (const uint32_t line = stream.line(); stream.line() == line && stream.peek() != '\0';) stream.take();
}

void trimCell(std::string& cell) {
  llvm::StringRef text = llvm::StringRef(cell).trim();
  while (text.consume_front("\u00A0") || text.consume_back("\u00A0") || text.consume_front("\uFEFF"))
    text = text.trim();
  if (text.size() != cell.size()) cell = text.str();
}

/// Reads one row, quoted as RFC 4180 says. False where a quote is left open or the row has no end.
template <typename Stream>
bool readRow(Stream& stream, Row& row) {
  row.line = stream.line();
  row.cells.assign(1, "");
  bool quoted = false;
  size_t length = 0;
  for (char c = stream.take(); c != '\0'; c = stream.take()) {
    if (++length > kLongestRow) return false;
    std::string& cell = row.cells.back();
    if (quoted) {
      quoted = c != '"' || stream.peek() == '"';
      if (quoted) cell.push_back(c == '"' ? stream.take() : c);
    } else if (c == '\n' || c == '\r') {
      if (c == '\r' && stream.peek() == '\n') stream.take();
      break;
    } else if (c == ' ' && cell.empty()) {
      continue;
    } else if (c == row.delimiter) {
      row.cells.emplace_back();
    } else if (c == '"' && cell.empty()) {
      quoted = true;
    } else {
      cell.push_back(c);
    }
  }
  for (std::string& cell : row.cells) trimCell(cell);
  return !quoted;
}

bool isBlank(const Row& row) {
  return llvm::all_of(row.cells, [](const std::string& cell) { return cell.empty(); });
}

size_t filledWidth(const std::vector<std::string>& cells) {
  size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

bool startsWithDigit(const std::string& cell) { return !cell.empty() && llvm::isDigit(cell[0]); }

bool hasNumberWhereSizesGo(const RowLayout& layout, const Row& row) {
  return llvm::any_of(std::array{Field::Height, Field::Width, Field::Size, Field::Length, Field::Seconds},
                      [&](Field field) {
                        return layout[field] && *layout[field] < row.cells.size() &&
                               llvm::any_of(row.cells[*layout[field]], llvm::isDigit);
                      });
}

struct TableStart {
  RowLayout layout;
  char delimiter = ',';
  uint32_t firstDataLine = 1;
};

/// The header on the line where `stream` stands, if there is one.
std::optional<TableStart> headerAt(const HeadStream& stream, const ColumnMatcher& matcher) {
  std::optional<TableStart> best;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    HeadStream rest = stream;
    Row row{.delimiter = delimiter};
    if (!readRow(rest, row)) continue;
    const auto known = [&](const std::string& cell) { return cell.empty() || matcher.knows(cell); };
    // A title has words and spaces too.
    if (delimiter == ' ' && (best || !llvm::all_of(row.cells, known))) continue;
    auto layout = matcher.layoutOf(row.cells);
    if (layout && (!best || row.cells.size() > best->layout.names.size()))
      best = TableStart{std::move(*layout), delimiter, rest.line() + (rest.line() == row.line ? 1 : 0)};
  }
  // In a table of one column, a comma is part of the number.
  if (best && best->layout.names.size() == 1) best->delimiter = '\t';
  return best;
}

/// A title can look like a header, so the last such line before the numbers counts.
std::optional<TableStart> findHeader(std::string_view head, const ColumnMatcher& matcher) {
  std::optional<TableStart> found;
  for (HeadStream stream(head); stream.line() <= kHeaderSearchLines && stream.peek() != '\0'; skipLine(stream)) {
    if (auto header = headerAt(stream, matcher)) {
      found = std::move(header);
    } else if (found && stream.line() >= found->firstDataLine) {
      HeadStream rest = stream;
      Row row{.delimiter = found->delimiter};
      if (readRow(rest, row) && hasNumberWhereSizesGo(found->layout, row)) break;
    }
  }
  return found;
}

TableStart withoutHeader(std::string_view head, const RowCollector& rows) {
  HeadStream stream(head);
  Row row{.cells = {""}, .line = 1, .delimiter = '\t'};
  while (stream.peek() != '\0' && (isBlank(row) || row.cells[0].starts_with('#'))) readRow(stream, row);
  const std::string& first = row.cells[0];
  TableStart start{.delimiter = '\t'};
  if (isBlank(row)) return start;
  if (row.cells.size() > 1 || !startsWithDigit(first) || first.find_first_of(",;| ") != std::string::npos)
    rows.fail(row.line, "no header has " + rows.matcher().expected());
  start.layout.names = {"column 1"};
  start.layout[first.find_first_of("xX") != std::string::npos ? Field::Size : Field::Length] = 0;
  return start;
}

bool isTotalsRow(const Row& row) {
  const auto label = llvm::find_if(row.cells, [](const std::string& cell) { return !cell.empty(); });
  const llvm::StringRef text = llvm::StringRef(*label).rtrim(':');
  return text.equals_insensitive("total") || text.equals_insensitive("grand total") || text.equals_insensitive("sum");
}

}  // namespace

void readTableSizes(TextStream& stream, RowCollector& rows) {
  const std::optional<TableStart> header = findHeader(stream.head(), rows.matcher());
  const TableStart start = header ? *header : withoutHeader(stream.head(), rows);
  while (stream.line() < start.firstDataLine && stream.peek() != '\0') skipLine(stream);

  for (Row row{.delimiter = start.delimiter}; stream.peek() != '\0';) {
    if (!readRow(stream, row)) rows.fail(row.line, "the row does not end; close its quotation mark");
    if (isBlank(row) || row.cells == start.layout.names) continue;
    const bool mayBeData = row.cells.size() > 1 && hasNumberWhereSizesGo(start.layout, row);
    if (row.cells[0].starts_with('#') && !mayBeData) continue;
    if (isTotalsRow(row)) rows.fail(row.line, "this looks like a row of totals, not a sample; remove it");
    if (filledWidth(row.cells) > start.layout.names.size()) {
      rows.fail(row.line,
                fmt::format("there are {} cells under {} headings; quote any cell that has a {} in it",
                            filledWidth(row.cells), start.layout.names.size(), quote(std::string(1, row.delimiter))));
    }
    rows.add(start.layout, row);
  }
}

}  // namespace memplan
