#pragma once

#include "size_lists/row_collector.h"

namespace memplan {

/// How a table's rows are laid out, and where they begin.
struct TableStart {
  RowLayout layout;
  char delimiter = ',';
  size_t dataOffset = 0;
};

/// From the first lines of the file: by the positions of --columns, by a header, or as one of the usual lists that have
/// none. Throws BadInput.
TableStart findTableStart(std::string_view head, const RowCollector& rows);

/// Laxer than `holdsSizes`, so that a bad row is reported and not passed over.
bool hasDigitWhereSizesGo(const Row& row, const RowLayout& layout);

}  // namespace memplan
