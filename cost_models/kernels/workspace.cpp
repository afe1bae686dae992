#include "cost_models/kernels/workspace.h"

#include "core/byte_size.h"
#include "cost_models/kernels/convolution_envelope.h"

namespace memplan {
namespace {

/// It is the same on every card. cuDNN 8.9 works through a long sequence in parts where it has one direction, but
/// cuDNN 9 cannot be asked without a device, so the gates of every step count.
Expr recurrenceWorkspaceBytes(const Recurrence& layer) {
  // Beside the gates: a padded copy of the output, and the states on their way between layers.
  constexpr int64_t kSequenceCopies = 4;
  // In training, copies of the widest input, of the output and of its gradient.
  constexpr int64_t kTrainingCopies = 3;
  constexpr int64_t kStatesForEachGate = 4;
  // For each layer and direction, whatever its size.
  constexpr int64_t kFixedBytes = 9 * kMiB;

  const Expr outputSize = layer.directions * layer.hiddenSize;
  const Expr widestInput = maximum(layer.inputSize, outputSize);
  Expr eachStep = layer.inputSize + (layer.gates + kSequenceCopies) * outputSize;
  if (layer.trains) eachStep = maximum(eachStep, kTrainingCopies * (layer.directions * widestInput + 2 * outputSize));
  const Expr gatesOfAllLayers = layer.layers * outputSize * (layer.gates + 1);
  const Expr states = kStatesForEachGate * layer.batch * gatesOfAllLayers;
  const Expr weights = gatesOfAllLayers * (widestInput + layer.hiddenSize);
  return bytesOf(layer.type, layer.steps * layer.batch * eachStep + states + weights) +
         layer.layers * layer.directions * kFixedBytes;
}

}  // namespace

Expr mostWorkspaceBytes(const CudnnLayer& layer, CudnnPass pass, const WorkspaceTarget& target) {
  if (!target.counted) return 0;
  if (const auto* recurrence = std::get_if<Recurrence>(&layer)) return recurrenceWorkspaceBytes(*recurrence);
  return convolutionWorkspaceBytes(std::get<Convolution>(layer), pass, target);
}

}  // namespace memplan
