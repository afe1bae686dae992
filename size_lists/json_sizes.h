#pragma once

#include "size_lists/row_collector.h"
#include "size_lists/text_stream.h"

namespace memplan {

/// Streams COCO JSON, JSON Lines, or one array of records or of lengths. Only a record's top level is read.
/// ListMeaning says what a list there stands for.
void readJsonSizes(TextStream& stream, RowCollector& rows);

}  // namespace memplan
