#pragma once

#include "onnx_import/inputs/axis_groups.h"

namespace memplan {

/// Axes of one role are one dimension, whatever the file calls them. Where the graph shows that one with another name
/// differs, such as offsets that are one more than the batch, it becomes a formula of that dimension.
void separateUnequalAxes(const SourceGraph& graph, const InputRequest& request, InputLayout& layout);

/// Gives a formula to each dimension without a range that the graph ties to others, as an attention mask's length is
/// tied to `past + seq`. Throws BadInput, with the flags to add, for those that are left.
void closeOpenRanges(const SourceGraph& graph, const InputRequest& request, InputLayout& layout);

}  // namespace memplan
