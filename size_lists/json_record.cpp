#include "size_lists/json_record.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/text.h"

namespace memplan {

void JsonRecord::start(uint32_t line, bool mayRepeatImage) {
  keys_.clear();
  values_.clear();
  row_.line = line;
  row_.mayRepeatImage = mayRepeatImage;
}

void JsonRecord::add(const std::string& key, RecordValue value) {
  keys_.push_back(key);
  values_.push_back(std::move(value));
}

bool JsonRecord::has(std::string_view key) const { return llvm::is_contained(keys_, key); }

std::vector<std::string> JsonRecord::cellsOfList(Field field) const {
  const size_t column = *(*layout_)[field];
  const RecordValue& value = values_[column];
  if (value.isRagged || (value.depth > 1 && value.list != ListMeaning::Sequence)) {
    rows_.fail(row_.line, fmt::format("{} has lists inside a list, so its samples are not clear; give each sample a "
                                      "record with a number under {}",
                                      quote(keys_[column]), field == Field::Length ? "\"length\"" : "that key"));
  }
  if (value.list == ListMeaning::Column) return value.items;
  std::vector<std::string> cells;
  cells.reserve(value.lengths.size());
  for (const int64_t length : value.lengths) cells.push_back(std::to_string(length));
  return cells;
}

void JsonRecord::finish() {
  if (!layout_ || layout_->names != keys_) layout_ = rows_.matcher().layoutOf(keys_);
  if (!layout_) rows_.fail(row_.line, "the record lacks " + rows_.matcher().expected());
  const RowLayout& layout = *layout_;
  const auto isList = [&](Field field) { return layout[field] && values_[*layout[field]].list; };
  row_.cells.clear();
  for (const RecordValue& value : values_) row_.cells.push_back(value.list ? "" : value.items.front());

  std::vector<std::pair<size_t, std::vector<std::string>>> columns;
  for (const Field field : kSizeFields)
    if (isList(field)) columns.emplace_back(*layout[field], cellsOfList(field));
  const size_t samples = columns.empty() ? 1 : columns.front().second.size();
  for (const auto& [column, cells] : columns) {
    if (cells.size() != samples)
      rows_.fail(row_.line,
                 fmt::format("{} has {} items and {} has {}; give each sample both",
                             quote(keys_[columns.front().first]), samples, quote(keys_[column]), cells.size()));
  }
  // Any other list goes with the sizes only if it has an item for each.
  if (isList(Field::Count)) row_.cells[*layout[Field::Count]] = "1";
  for (const Field field : {Field::Count, Field::Name}) {
    if (!columns.empty() && isList(field) && values_[*layout[field]].items.size() == samples)
      columns.emplace_back(*layout[field], values_[*layout[field]].items);
  }
  if (samples > 1 && layout[Field::Name] && !isList(Field::Name)) row_.mayRepeatImage = false;
  for (size_t i = 0; i < samples; ++i) {
    for (const auto& [column, cells] : columns) row_.cells[column] = cells[i];
    rows_.add(layout, row_);
  }
}

void JsonRecord::requireClearAsWholeFile() const {
  const std::optional<size_t> column = (*layout_)[Field::Length];
  if (!column || values_[*column].list != ListMeaning::Unclear || !values_[*column].hasNumber) return;
  rows_.fail(row_.line,
             fmt::format(R"({} could be one sequence or the lengths of many; name it "input_ids" or "length")",
                         quote(keys_[*column])));
}

}  // namespace memplan
