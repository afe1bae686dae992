#pragma once

#include "job/job.h"
#include "job/trace.h"
#include "onnx_import/import.h"

/// Makes a Model of a PyTorch module: its inputs are imported like an ONNX file's, and its traces attached.
namespace memplan {

/// A model that takes the inputs and does nothing.
SourceModel sourceOf(std::shared_ptr<TraceSource> traces);
/// With the outline's range for each dimension that `request` gives none.
InputRequest withDefaultRanges(InputRequest request, const TraceOutline& outline);

/// Has `model` traced for `job`. Where its code loops over the batch, its batches end with the last that was traced.
void attachTraces(Model& model, std::shared_ptr<TraceSource> traces, const Job& job, bool isSaved);

/// The same model with `seq` as far as it was traced, for advice on lengths. Empty where it has no such dimension.
std::optional<Model> withEveryLength(const Model& model, const SourceModel& source, const Job& job);

}  // namespace memplan
