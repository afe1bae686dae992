#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Allocator.h>

#include "size_lists/cell_number.h"
#include "size_lists/columns.h"

namespace memplan {

/// One row of a table, or the recognised values of one JSON record.
struct Row {
  std::vector<std::string> cells;
  uint32_t line = 0;
  char delimiter = ',';
  bool mayRepeatImage = true;  ///< Detection tables have a row for each box.
};

/// Turns rows into samples, and words the errors for every kind of list.
class RowCollector {
 public:
  RowCollector(std::string path, const SizeListOptions& options)
      : path_(std::move(path)), rate_(options.rate), matcher_(options) {}

  const std::string& path() const { return path_; }
  const ColumnMatcher& matcher() const { return matcher_; }
  void add(const RowLayout& layout, const Row& row);
  [[noreturn]] void fail(uint32_t line, std::string_view why) const;
  /// Throws BadInput where there is no sample.
  SizeList finish() &&;

 private:
  double number(const Row& row, std::string_view column, std::string_view text, Quantity quantity) const;
  int64_t wholeNumber(const Row& row, std::string_view column, std::string_view text, Quantity quantity) const;
  Sample sampleOf(const RowLayout& layout, const Row& row) const;
  void noteReading(const RowLayout& layout);
  bool repeatsImage(std::string_view name, const Sample& sample);

  std::string path_;
  std::optional<double> rate_;
  ColumnMatcher matcher_;
  SizeList list_;
  llvm::StringMap<uint32_t, llvm::BumpPtrAllocator> imageIndex_;
  int64_t mergedRows_ = 0;
};

}  // namespace memplan
