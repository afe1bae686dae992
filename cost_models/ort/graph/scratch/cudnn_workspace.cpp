#include "cost_models/ort/graph/scratch/cudnn_workspace.h"

#include "core/byte_size.h"
#include "cost_models/kernels/cudnn_nodes.h"

namespace memplan::ort {

Expr cudnnWorkspaceBytes(const KernelCall& call) {
  const OrtProgramOptions& options = call.graph.options();
  if (!options.cuda || call.node.onCpu) return 0;
  const auto layer = cudnnLayerOf(call.node, call.in(0).type, [&](TensorId id) {
    Dims shape = call.graph[id].boundedShape();
    if (call.node.channelsLast && id != call.node.input(1))
      std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    return shape;
  });
  if (!layer) return 0;
  WorkspaceTarget target = options.workspace;
  target.channelsLast = call.node.channelsLast;
  const Expr bytes = mostWorkspaceBytes(*layer, CudnnPass::Forward, target);
  if (!call.node.channelsLast || !call.node.is("ConvTranspose")) return bytes;
  // Its filter keeps the channels second, a mix that the envelope has no rows for.
  return maximum(bytes, mostWorkspaceBytes(*layer, CudnnPass::Forward, options.workspace));
}

int64_t cudnnStateBytes(const KernelCall& call) {
  // The state of a random generator for each thread that the largest cards can run at once.
  constexpr int64_t kDropoutStateBytes = 8 * kMiB;
  const OrtProgramOptions& options = call.graph.options();
  const bool isRecurrent = options.cuda && !call.node.onCpu && call.node.isAny({"GRU", "LSTM", "RNN"});
  return isRecurrent && options.workspace.counted ? kDropoutStateBytes : 0;
}

}  // namespace memplan::ort
