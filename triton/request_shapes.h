#pragma once

#include "job/inputs.h"
#include "onnx_import/import.h"
#include "triton/model_config.h"

/// The shapes that Triton lets through to a model.
namespace memplan::triton {

struct RequestShapes {
  Named<AxisSize> dims;               ///< The axes that the config bounds, as INPUT[AXIS].
  std::vector<std::string> openAxes;  ///< Those that neither the config nor the model bounds.
};

/// `defaultMaxBatch` is what Triton gives an incomplete config that has none. Throws BadInput where the config does not
/// suit the model.
RequestShapes requestShapes(const ModelConfig& config, const SourceGraph& graph, int64_t defaultMaxBatch);

/// Throws BadInput where the config warms the model up with a larger input than it was imported for.
void requireWarmupWithin(const ModelConfig& config, const Model& model);

}  // namespace memplan::triton
