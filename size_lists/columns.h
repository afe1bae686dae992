#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <array>

#include "size_lists/cell_number.h"
#include "size_lists/size_list.h"

namespace memplan {

/// What a column of a table, or a key of a JSON record, can hold.
enum class Field : uint8_t { Height, Width, Size, Length, Seconds, Count, Name };
constexpr size_t kFieldCount = 7;
constexpr std::array kSizeFields = {Field::Height, Field::Width, Field::Size, Field::Length, Field::Seconds};

constexpr Quantity quantityOf(Field field) {
  return field == Field::Seconds ? Quantity::Seconds : field <= Field::Size ? Quantity::Pixels : Quantity::Whole;
}

/// What a list under a key of a JSON record is.
enum class ListMeaning : uint8_t {
  Column,    ///< A value for each sample, as under "length".
  Sequence,  ///< One sample, or a batch of them, as under "input_ids".
  Unclear,   ///< Either, as under "tokens". In one of many records it is a sequence.
};

/// Where a row keeps each field.
struct RowLayout {
  std::array<std::optional<size_t>, kFieldCount> columns;
  std::vector<std::string> names;
  std::string conflict;  ///< Set where two columns have an equal claim to one field.

  std::optional<size_t>& operator[](Field field) { return columns[static_cast<size_t>(field)]; }
  const std::optional<size_t>& operator[](Field field) const { return columns[static_cast<size_t>(field)]; }
  bool isImages() const { return (*this)[Field::Height] || (*this)[Field::Size]; }
};

/// Recognises columns by name, whatever their case, spacing and punctuation.
class ColumnMatcher {
 public:
  /// Throws BadInput for a malformed `options.columns`.
  explicit ColumnMatcher(const SizeListOptions& options);

  bool knows(std::string_view name) const { return listMeaning(name).has_value(); }
  /// Empty for a name that it does not know.
  std::optional<ListMeaning> listMeaning(std::string_view name) const;
  /// Whether --columns gives only numbers, as for a table with no header.
  bool choosesByNumber() const { return choosesByNumber_; }
  bool hasRate() const { return hasRate_; }
  /// Empty unless the names include a size. Exactly one kind of size is set: sides, "WxH", a length or seconds.
  std::optional<RowLayout> layoutOf(llvm::ArrayRef<std::string> names) const;
  /// For an error where no layout was found.
  std::string expected() const;

 private:
  struct Alias {
    std::string key;
    Field field;
    int rank;  ///< The lowest wins, as image_width does over a box's width.
  };

  std::vector<Alias> aliases_;
  std::string chosen_;
  bool hasRate_;
  bool choosesByNumber_ = false;
};

}  // namespace memplan
