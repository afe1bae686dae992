#pragma once

#include "onnx_import/import.h"
#include "onnx_import/inference.h"
#include "onnx_import/inputs/axis_groups.h"

namespace memplan {

/// What inference starts from.
struct Binding {
  std::vector<Value> inputs;
  Assumptions assumptions;
};

/// Gives each group of axes its symbol or formula, and fills the model's pool, domain and `derived`.
/// Every group must have a range or a formula. Throws BadInput.
Binding bindInputs(const SourceGraph& graph, const InputLayout& layout, const InputRequest& request, Model& model);

}  // namespace memplan
