#pragma once

#include "size_lists/row_collector.h"

namespace memplan {

enum class Quotes : uint8_t {
  Enclose,  ///< As RFC 4180 says. One that does not open a properly closed cell is part of the text.
  AreText,  ///< As in a table that was written by joining cells.
};

struct RowExtent {
  size_t length = 0;            ///< With the line's end.
  bool hidesSeparator = false;  ///< Some quoted cell holds a delimiter or a line's end.
  bool readToTheEnd = false;    ///< More text could change the reading.
};

/// Puts the cells of the first row of `text` into `row`, which gives the delimiter.
RowExtent splitRow(std::string_view text, Row& row, Quotes quotes = Quotes::Enclose);

/// Of the first line, with its end.
size_t lineLength(std::string_view text);

bool isBlank(const Row& row);
/// The number of cells, without the empty ones at the end.
size_t filledWidth(const Row& row);
/// Whether every cell that should hold a size does.
bool holdsSizes(const Row& row, const RowLayout& layout);

}  // namespace memplan
