#pragma once

#include "size_lists/row_collector.h"

namespace memplan {

/// The value of a key that the ColumnMatcher knows.
struct RecordValue {
  /// A scalar, or each item of a list whose meaning is a column.
  std::vector<std::string> items;
  std::optional<ListMeaning> list;  ///< Empty for a scalar.
  /// Of the list, or of each innermost one.
  std::vector<int64_t> lengths;
  size_t depth = 0;  ///< 1 for a list of scalars.
  bool hasNumber = false;
  bool isRagged = false;  ///< Some list has both lists and scalars.
};

/// The known keys of one JSON object, and the samples that they make.
class JsonRecord {
 public:
  explicit JsonRecord(RowCollector& rows) : rows_(rows) {}

  void start(uint32_t line, bool mayRepeatImage);
  void add(const std::string& key, RecordValue value);
  RecordValue& last() { return values_.back(); }
  bool has(std::string_view key) const;
  /// Adds one sample, or one for each item of its columns or each sequence of its batch. Throws BadInput.
  void finish();
  /// Throws BadInput where the file was this one object, and its list could be a column as well as a sequence.
  void requireClearAsWholeFile() const;

 private:
  /// What `field` holds for each sample, if its value is a list.
  std::vector<std::string> cellsOfList(Field field) const;

  RowCollector& rows_;
  std::vector<std::string> keys_;
  std::vector<RecordValue> values_;
  Row row_;
  std::optional<RowLayout> layout_;
};

}  // namespace memplan
