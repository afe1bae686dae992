#pragma once

#include "cli/gate/gate.h"

/// A Triton server as one process of a check: each version of each model that it loads becomes a ModelEntry.
namespace memplan {

/// Reads `result.file.triton`. A model that cannot be counted becomes an undecided case. Throws BadInput.
void addTritonModels(GateResult& result);

/// Imports such an entry for the shapes that its config lets through, which it adds to `job`.
SizedModel loadServedModel(const ModelEntry& entry, Job& job);

/// Why a plan fails, with any remedy that is a flag spelt as a line of config.pbtxt.
std::string withTritonRemedy(const std::string& shortfall);

/// Once the models are loaded: what the server holds for them beside their own memory.
void setAsideTritonBuffers(GateResult& result);

}  // namespace memplan
