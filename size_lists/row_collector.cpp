#include "size_lists/row_collector.h"

#include <fmt/core.h>

#include <cmath>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string_view cellAt(const Row& row, size_t column) {
  return column < row.cells.size() ? std::string_view(row.cells[column]) : std::string_view();
}

}  // namespace

void RowCollector::fail(uint32_t line, std::string_view why) const {
  throw BadInput(fmt::format("{}, line {}: {}", quote(path_), line, why));
}

double RowCollector::number(const Row& row, std::string_view column, std::string_view text, Quantity quantity) const {
  if (text.empty()) fail(row.line, fmt::format("{} is empty; fill it in or remove the row", quote(column)));
  const CellNumber read = readCellNumber(text, quantity, row.delimiter);
  const auto refuse = [&](std::string_view why) {
    fail(row.line, fmt::format("{} is {}, which {}", quote(column), quote(text), why));
  };
  if (read.status == CellNumber::Status::NoNumber) refuse("is not a number; correct or remove the row");
  if (read.status == CellNumber::Status::Ambiguous)
    refuse("could have a decimal or a thousands mark; save the numbers without grouping and with no needless decimals");
  if (read.value < 0 || read.value > limits::kDimension) refuse("is out of range; correct or remove the row");
  if (quantity != Quantity::Seconds && read.value != std::floor(read.value))
    refuse("is not a whole number; if it is in seconds, add --columns duration=COLUMN and --rate");
  return read.value;
}

int64_t RowCollector::wholeNumber(const Row& row, std::string_view column, std::string_view text,
                                  Quantity quantity) const {
  return static_cast<int64_t>(number(row, column, text, quantity));
}

Sample RowCollector::sampleOf(const RowLayout& layout, const Row& row) const {
  const auto whole = [&](Field field, Quantity quantity) {
    return wholeNumber(row, layout.names[*layout[field]], cellAt(row, *layout[field]), quantity);
  };
  Sample sample{.line = row.line};
  if (layout[Field::Height]) {
    sample.width = whole(Field::Width, Quantity::Pixels);
    sample.height = whole(Field::Height, Quantity::Pixels);
  } else if (const auto size = layout[Field::Size]) {
    std::string text = lowercase(cellAt(row, *size));
    const std::string_view times = "\u00D7";
    if (const size_t at = text.find(times); at != std::string::npos) text.replace(at, times.size(), "x");
    const std::vector<std::string_view> sides =
        split(text.ends_with("px") ? std::string_view(text).substr(0, text.size() - 2) : text, 'x');
    if (sides.size() != 2) {
      fail(row.line, fmt::format("{} is {}, not WIDTHxHEIGHT; if it is a length, add --columns length=COLUMN",
                                 quote(layout.names[*size]), quote(cellAt(row, *size))));
    }
    sample.width = wholeNumber(row, layout.names[*size], sides[0], Quantity::Pixels);
    sample.height = wholeNumber(row, layout.names[*size], sides[1], Quantity::Pixels);
  } else if (const auto seconds = layout[Field::Seconds]) {
    if (!rate_) {
      fail(row.line, fmt::format("{} is in seconds; add --rate with the samples or frames in a second, as in --rate "
                                 "16000",
                                 quote(layout.names[*seconds])));
    }
    // Rounds up, but not for the error in a product such as 1.1 * 100.
    const double steps = number(row, layout.names[*seconds], cellAt(row, *seconds), Quantity::Seconds) * *rate_;
    if (steps > limits::kDimension) fail(row.line, "the duration is out of range; check it and --rate");
    sample.height = static_cast<int64_t>(std::ceil(steps * (1 - 1e-14)));
  } else {
    sample.height = whole(Field::Length, Quantity::Whole);
  }
  if (layout[Field::Count]) sample.count = whole(Field::Count, Quantity::Whole);
  return sample;
}

void RowCollector::noteReading(const RowLayout& layout) {
  const auto name = [&](Field field) { return quote(layout.names[*layout[field]]); };
  std::string note;
  if (layout[Field::Height])
    note = fmt::format("height from {}, width from {}", name(Field::Height), name(Field::Width));
  if (layout[Field::Size]) note = fmt::format("{} as WIDTHxHEIGHT", name(Field::Size));
  if (layout[Field::Length]) note = fmt::format("length from {}", name(Field::Length));
  if (layout[Field::Seconds]) note = fmt::format("seconds from {}, at {} a second", name(Field::Seconds), *rate_);
  if (layout[Field::Count]) note += fmt::format(", each {} times", name(Field::Count));
  list_.notes.push_back(fmt::format("Read {}.", note));
}

bool RowCollector::repeatsImage(std::string_view name, const Sample& sample) {
  const auto [entry, isNew] =
      imageIndex_.try_emplace({name.data(), name.size()}, static_cast<uint32_t>(list_.samples.size()));
  if (isNew) return false;
  const Sample& first = list_.samples[entry->second];
  if (first.height != sample.height || first.width != sample.width) {
    fail(sample.line, fmt::format("{} has another size on line {}; if these are the sizes of boxes, name the image's "
                                  "with --columns width=A,height=B",
                                  quote(name), first.line));
  }
  ++mergedRows_;
  return true;
}

void RowCollector::add(const RowLayout& layout, const Row& row) {
  if (!layout.conflict.empty()) fail(row.line, layout.conflict);
  Sample sample = sampleOf(layout, row);
  if (list_.notes.empty()) {
    list_.isImages = layout.isImages();
    noteReading(layout);
  } else if (list_.isImages != layout.isImages()) {
    fail(row.line, "images and sequences are mixed; keep them in separate files, or choose with --columns");
  }
  list_.hasCounts |= layout[Field::Count].has_value();
  if (sample.count == 0) return;
  const std::string_view name = layout[Field::Name] ? cellAt(row, *layout[Field::Name]) : "";
  if (sample.height == 0 || sample.width == 0) fail(row.line, "the size is 0; correct or remove the row");
  if (list_.isImages && row.mayRepeatImage && !name.empty() && repeatsImage(name, sample)) return;
  sample.index = static_cast<uint32_t>(list_.samples.size());
  sample.name = list_.addName(name);
  list_.samples.push_back(sample);
}

SizeList RowCollector::finish() && {
  if (list_.samples.empty()) throw BadInput(fmt::format("{} lists no sizes; add a row for each sample", quote(path_)));
  if (mergedRows_ > 0)
    list_.notes.push_back(fmt::format("Merged {} rows that repeat an image's name.", withCommas(mergedRows_)));
  return std::move(list_);
}

}  // namespace memplan
