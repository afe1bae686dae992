#pragma once

#include "onnx_import/import.h"
#include "onnx_import/inputs/axis_roles.h"

namespace memplan {

/// Input axes that always have one size.
struct AxisGroup {
  struct Place {
    size_t input;
    size_t axis;
    bool isSingledOut = false;  ///< A flag gives its size by its own name or place, not by its role.
  };

  /// Its values are empty where no flag gives them.
  Dimension dimension;
  std::vector<Place> places;
  /// In place of a range: its size in terms of other dimensions.
  std::string formula;
};

/// The model's inputs under the user's flags.
struct InputLayout {
  std::vector<InputAxes> inputs;
  /// Every axis that varies or that a flag sets. The others keep their declared size.
  std::vector<AxisGroup> groups;
  bool resized = false;
  bool batchIsOpen = false;
};

/// Decides which axes are one dimension, and which flag gives its range. Throws BadInput.
InputLayout layOutInputs(const SourceGraph& graph, const InputRequest& request);

}  // namespace memplan
