#pragma once

#include "size_lists/row_collector.h"
#include "size_lists/text_stream.h"

namespace memplan {

/// Reads CSV, TSV and their like. The header is the first line that names a size under one of the usual delimiters.
/// With no header: one column of sizes, a fairseq manifest, a Kaldi list, or the positions that --columns gives.
void readTableSizes(TextStream& stream, RowCollector& rows);

}  // namespace memplan
