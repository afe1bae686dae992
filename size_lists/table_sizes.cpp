#include "size_lists/table_sizes.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "core/text.h"
#include "size_lists/table_row.h"
#include "size_lists/table_start.h"

namespace memplan {
namespace {

constexpr size_t kUsualRow = 1 << 12;
constexpr size_t kLongestRow = 1 << 24;

/// Whether the row in `text` is as well read with its quotes as text: as one full row, or as several samples.
bool readsWithoutQuoting(std::string_view text, const TableStart& start) {
  const size_t headings = start.layout.names.size();
  size_t samples = 0;
  size_t others = 0;
  Row row{.delimiter = start.delimiter};
  while (!text.empty()) {
    text.remove_prefix(splitRow(text, row, Quotes::AreText).length);
    if (!isBlank(row)) ++(filledWidth(row) <= headings && holdsSizes(row, start.layout) ? samples : others);
  }
  if (samples + others == 1) return samples == 1 && row.cells.size() >= headings;
  // Prose has commas and numbers by chance, but hardly tabs.
  return samples > 1 && (others == 0 || start.delimiter == '\t');
}

/// Two stray quotes can pair up, and hide the cells or the samples between them.
void readRow(TextStream& stream, const TableStart& start, Row& row, const RowCollector& rows) {
  row.line = stream.line();
  std::string_view text;
  RowExtent extent;
  for (size_t wanted = kUsualRow;; wanted = 2 * text.size()) {
    text = stream.ahead(wanted);
    extent = splitRow(text, row);
    if (!extent.readToTheEnd || text.size() < wanted || text.size() > kLongestRow) break;
  }
  if (extent.length > kLongestRow) rows.fail(row.line, "the row does not end; check that this is a table of sizes");
  text = text.substr(0, extent.length);
  const bool isOneLine = lineLength(text) == text.size();
  const bool isWhole = row.cells.size() >= start.layout.names.size() && holdsSizes(row, start.layout);
  if (extent.hidesSeparator && !(isOneLine && isWhole) && readsWithoutQuoting(text, start)) {
    if (isWhole) {
      rows.fail(row.line,
                "a quotation mark here closes on a later line, and the lines between could be samples or one cell's "
                "text; leave out the column of text");
    }
    extent = splitRow(text, row, Quotes::AreText);
  }
  stream.skip(extent.length);
}

bool isTotalsRow(const Row& row) {
  const auto label = llvm::find_if(row.cells, [](const std::string& cell) { return !cell.empty(); });
  const llvm::StringRef text = llvm::StringRef(*label).rtrim(':');
  return text.equals_insensitive("total") || text.equals_insensitive("grand total") || text.equals_insensitive("sum");
}

}  // namespace

void readTableSizes(TextStream& stream, RowCollector& rows) {
  const TableStart start = findTableStart(stream.head(), rows);
  stream.skip(start.dataOffset);
  for (Row row{.delimiter = start.delimiter}; stream.peek() != '\0';) {
    readRow(stream, start, row, rows);
    if (isBlank(row) || row.cells == start.layout.names) continue;
    const bool mayBeData = row.cells.size() > 1 && hasDigitWhereSizesGo(row, start.layout);
    if (row.cells[0].starts_with('#') && !mayBeData) continue;
    if (isTotalsRow(row)) rows.fail(row.line, "this looks like a row of totals, not a sample; remove it");
    if (filledWidth(row) > start.layout.names.size()) {
      rows.fail(row.line,
                fmt::format("there are {} cells under {} headings; quote any cell that has a {} in it",
                            filledWidth(row), start.layout.names.size(), quote(std::string(1, row.delimiter))));
    }
    rows.add(start.layout, row);
  }
}

}  // namespace memplan
