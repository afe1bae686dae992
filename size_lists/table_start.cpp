#include "size_lists/table_start.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <cmath>

#include "core/text.h"
#include "size_lists/table_row.h"

namespace memplan {
namespace {

constexpr uint32_t kHeaderSearchLines = 100;

/// One of the first lines of a file that is neither blank nor far down.
struct HeadLine {
  std::string_view rest;  ///< From its start to the end of the file's head.
  size_t offset;
  uint32_t number;

  Row split(char delimiter) const {
    Row row{.line = number, .delimiter = delimiter};
    splitRow(rest, row);
    return row;
  }
  bool isComment() const { return trim(rest).starts_with('#'); }
};

std::vector<HeadLine> headLines(std::string_view head) {
  std::vector<HeadLine> lines;
  size_t offset = 0;
  for (uint32_t number = 1; offset < head.size() && lines.size() < kHeaderSearchLines; ++number) {
    const HeadLine line{head.substr(offset), offset, number};
    if (!isBlank(line.split('\t'))) lines.push_back(line);
    offset += lineLength(line.rest);
  }
  return lines;
}

std::optional<TableStart> headerAt(const HeadLine& line, const ColumnMatcher& matcher) {
  std::optional<TableStart> best;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    Row row{.delimiter = delimiter};
    const size_t length = splitRow(line.rest, row).length;
    const auto known = [&](const std::string& cell) { return cell.empty() || matcher.knows(cell); };
    // A title has words and spaces too.
    if (delimiter == ' ' && (best || !llvm::all_of(row.cells, known))) continue;
    auto layout = matcher.layoutOf(row.cells);
    if (layout && (!best || row.cells.size() > best->layout.names.size()))
      best = TableStart{std::move(*layout), delimiter, line.offset + length};
  }
  // In a table of one column, a comma is part of the number.
  if (best && best->layout.names.size() == 1) best->delimiter = '\t';
  return best;
}

/// A title can look like a header, so the last such line before the numbers counts.
std::optional<TableStart> findHeader(llvm::ArrayRef<HeadLine> lines, const ColumnMatcher& matcher) {
  std::optional<TableStart> found;
  for (const HeadLine& line : lines) {
    if (auto header = headerAt(line, matcher)) {
      found = std::move(header);
    } else if (found && line.offset >= found->dataOffset &&
               hasDigitWhereSizesGo(line.split(found->delimiter), found->layout)) {
      break;
    }
  }
  return found;
}

/// pandas heads columns that have no names 0, 1, 2 and so on, after an empty cell for its index.
bool numbersItsColumns(const HeadLine& line) {
  return llvm::any_of(std::string_view(",;\t"), [&](char delimiter) {
    const Row row = line.split(delimiter);
    const llvm::ArrayRef<std::string> names = llvm::makeArrayRef(row.cells).drop_front(row.cells[0].empty() ? 1 : 0);
    for (size_t i = 0; i < names.size(); ++i)
      if (names[i] != std::to_string(i)) return false;
    return !names.empty();
  });
}

RowLayout numberedColumns(size_t count) {
  RowLayout layout;
  for (size_t i = 1; i <= count; ++i) layout.names.push_back(fmt::format("column {}", i));
  return layout;
}

/// Empty unless `row` has sizes at the positions of --columns.
std::optional<RowLayout> layoutByPosition(const Row& row, const ColumnMatcher& matcher) {
  std::vector<std::string> positions;
  for (size_t i = 1; i <= row.cells.size(); ++i) positions.push_back(std::to_string(i));
  std::optional<RowLayout> layout = matcher.layoutOf(positions);
  if (!layout || !holdsSizes(row, *layout)) return std::nullopt;
  layout->names = numberedColumns(row.cells.size()).names;
  return layout;
}

/// The numbers at the sizes' places. Empty where one is a fraction and may not be.
std::vector<double> sizesIn(const Row& row, const RowLayout& layout) {
  std::vector<double> sizes;
  for (const Field field : kSizeFields) {
    if (!layout[field]) continue;
    sizes.push_back(readCellNumber(row.cells[*layout[field]], quantityOf(field), row.delimiter).value);
    if (field != Field::Seconds && sizes.back() != std::floor(sizes.back())) return {};
  }
  return sizes;
}

std::optional<TableStart> dataAt(const HeadLine& line, const RowCollector& rows) {
  for (const char delimiter : {'\t', ';', '|'}) {
    const Row row = line.split(delimiter);
    if (row.cells.size() == 1) continue;
    if (auto layout = layoutByPosition(row, rows.matcher())) return TableStart{*layout, delimiter, line.offset};
  }
  // A comma or a space may also be inside a number. Tabs stand for a table of one column.
  std::optional<TableStart> found;
  std::vector<double> foundSizes;
  for (const char delimiter : {'\t', ',', ' '}) {
    const Row row = line.split(delimiter);
    const std::optional<RowLayout> layout = layoutByPosition(row, rows.matcher());
    if (!layout) continue;
    const std::vector<double> sizes = sizesIn(row, *layout);
    if (!sizes.empty() && !foundSizes.empty() && sizes != foundSizes)
      rows.fail(line.number, "a comma or space here could part columns or be inside a number; add a header");
    if (!foundSizes.empty()) continue;
    found = TableStart{*layout, delimiter, line.offset};
    foundSizes = sizes;
  }
  return found;
}

TableStart startByPosition(llvm::ArrayRef<HeadLine> lines, const RowCollector& rows) {
  for (const HeadLine& line : lines) {
    std::optional<TableStart> start = line.isComment() ? std::nullopt : dataAt(line, rows);
    if (!start) continue;
    // Only a title or a manifest's root folder is passed over. A header cannot be told from a row with a bad size.
    const auto* first = llvm::find_if(lines, [&](const HeadLine& above) {
      return start->layout.names.size() == 1 || filledWidth(above.split(start->delimiter)) > 1;
    });
    if (first < &line) start->dataOffset = first->offset;
    return *start;
  }
  rows.fail(lines.front().number, "the first rows have no sizes at the positions of --columns, which count from 1");
}

bool namesAudioFile(llvm::StringRef cell) {
  // fairseq may add an offset and a length, for a file inside an archive.
  const std::string extension = cell.rsplit('.').second.split(':').first.lower();
  return llvm::is_contained(split("wav flac mp3 ogg opus m4a sph zip", ' '), extension);
}

/// A root folder, then an audio file and its samples on each line.
std::optional<TableStart> fairseqManifest(llvm::ArrayRef<HeadLine> lines) {
  if (lines.size() < 2 || filledWidth(lines[0].split('\t')) != 1) return std::nullopt;
  const Row row = lines[1].split('\t');
  if (filledWidth(row) != 2 || !namesAudioFile(row.cells[0])) return std::nullopt;
  TableStart start{numberedColumns(2), '\t', lines[1].offset};
  start.layout[Field::Name] = 0;
  start.layout[Field::Length] = 1;
  return start;
}

/// An utterance and a number on each line. Only the file's name, or a fraction and --rate, says what the number is:
/// lists of class labels look the same.
std::optional<TableStart> kaldiList(const HeadLine& line, const RowCollector& rows) {
  const char delimiter = filledWidth(line.split('\t')) > 1 ? '\t' : ' ';
  const Row row = line.split(delimiter);
  if (filledWidth(row) != 2) return std::nullopt;
  const llvm::StringRef file = llvm::StringRef(rows.path()).substr(rows.path().find_last_of('/') + 1);
  const bool isLengths = file.contains("utt2num_frames") || file.contains("utt2num_samples");
  const bool isSeconds = file.contains("utt2dur") || file.contains("reco2dur") ||
                         (rows.matcher().hasRate() && row.cells[1].find('.') != std::string::npos &&
                          readCellNumber(row.cells[0], Quantity::Seconds, ',').status == CellNumber::Status::NoNumber);
  TableStart start{numberedColumns(2), delimiter, line.offset};
  start.layout[Field::Name] = 0;
  start.layout[isLengths ? Field::Length : Field::Seconds] = 1;
  return isLengths || isSeconds ? std::optional(start) : std::nullopt;
}

std::optional<TableStart> singleColumn(const HeadLine& line) {
  const Row row = line.split('\t');
  const std::string& first = row.cells[0];
  if (row.cells.size() > 1 || !llvm::isDigit(first[0]) || first.find_first_of(",;| ") != std::string::npos)
    return std::nullopt;
  TableStart start{numberedColumns(1), '\t', line.offset};
  start.layout[first.find_first_of("xX") != std::string::npos ? Field::Size : Field::Length] = 0;
  return start;
}

}  // namespace

bool hasDigitWhereSizesGo(const Row& row, const RowLayout& layout) {
  return llvm::any_of(kSizeFields, [&](Field field) {
    return layout[field] && *layout[field] < row.cells.size() && llvm::any_of(row.cells[*layout[field]], llvm::isDigit);
  });
}

TableStart findTableStart(std::string_view head, const RowCollector& rows) {
  std::vector<HeadLine> lines = headLines(head);
  const ColumnMatcher& matcher = rows.matcher();
  if (!lines.empty() && matcher.choosesByNumber()) {
    if (!numbersItsColumns(lines.front())) return startByPosition(lines, rows);
    lines.resize(1);
  }
  if (auto header = findHeader(lines, matcher)) return *header;
  std::erase_if(lines, [](const HeadLine& line) { return line.isComment(); });
  if (lines.empty()) return {.delimiter = '\t'};
  if (auto start = singleColumn(lines.front())) return *start;
  if (auto start = fairseqManifest(lines)) return *start;
  if (auto start = kaldiList(lines.front(), rows)) return *start;
  rows.fail(lines.front().number,
            fmt::format("no header has {}; with no header, give positions, as in --columns length=2 or --columns "
                        "duration=2",
                        matcher.expected()));
}

}  // namespace memplan
