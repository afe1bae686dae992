#pragma once

#include "onnx_import/source_model.h"

namespace memplan {

/// Puts producers before consumers in `graph` and its subgraphs, keeping the file's order where it is valid.
/// Throws BadInput for a cycle, a tensor with two producers, or one with none.
void sortNodes(SourceGraph& graph);

}  // namespace memplan
