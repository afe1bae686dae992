#pragma once

#include "core/domain.h"
#include "onnx_import/source_model.h"

namespace memplan {

/// One input of the model, with what each of its axes is for.
struct InputAxes {
  std::string name;
  DeclaredShape declared;
  std::vector<AxisRole> roles;  ///< Filled by findAxisRoles.
};

/// Whether a dimension's name is a filler such as "?", which says nothing about which axes are equal.
bool isPlaceholderName(std::string_view name);
/// Whether an exporter made the name up ("unk__12", "s0"). Equal names are still equal sizes.
bool isGeneratedName(std::string_view name);

/// Finds the batch, height and width axes: by their names, else by their use in the graph, else by their places.
void findAxisRoles(const SourceGraph& graph, std::vector<InputAxes>& inputs);

/// "NCHW", "NHWC", "CHW" and so on for an image, else "".
std::string layoutOf(const InputAxes& input);

}  // namespace memplan
