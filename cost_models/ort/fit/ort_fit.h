#pragma once

#include "cost_models/ort/ort_runtime.h"

/// ONNX Runtime's answer, by the kind of its arena.
namespace memplan {

/// The default: what a run meets depends on the runs before it. In growing_arena.cpp.
Fit fitInGrowingArena(const OrtRuntime& runtime, const FitQuestion& question);
/// The tuned settings: everything merges again after each run. In one_region.cpp.
Fit fitInOneRegion(const OrtRuntime& runtime, const FitQuestion& question);
/// The CPU provider on plain malloc. In without_arena.cpp.
Fit fitWithoutArena(const OrtRuntime& runtime, const FitQuestion& question);

}  // namespace memplan
