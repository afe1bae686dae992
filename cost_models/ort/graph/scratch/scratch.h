#pragma once

#include <string_view>

#include "cost_models/ort/graph/work_graph.h"

namespace memplan::ort {

/// The work space of one kernel, which it takes from the arena and returns before it ends.
struct Scratch {
  Dims bytes;                ///< In the order of request.
  size_t beforeOutputs = 0;  ///< How many of those come before the outputs.
  Ints releaseOrder;         ///< Places in `bytes`. Empty for the reverse of the requests.
  std::string_view caveat;
};

/// A node's tensors at their true sizes. A size that depends on the data is at its bound.
struct KernelCall {
  const WorkGraph& graph;
  const WorkNode& node;

  const WorkValue& in(size_t slot) const { return graph.in(node, slot); }
  const WorkValue& out(size_t slot = 0) const { return graph.out(node, slot); }
  bool has(size_t slot) const { return node.input(slot) != kNoTensor; }
  /// The bytes of one element of the first input.
  int64_t width() const { return std::max(bitsOf(in(0).type) / 8, 1); }
};

using ScratchRule = Scratch (*)(const KernelCall&);

/// 1 for an axis that the tensor lacks.
Expr sizeOf(const Value& value, int64_t axis);
Expr countOf(const Value& value);
/// `scratch` where `condition` holds, else nothing.
Scratch onlyIf(Expr condition, Scratch scratch);

Scratch cudaScratch(const KernelCall& call);
Scratch cpuScratch(const KernelCall& call);

// The rules that both providers share.
Scratch attentionScratch(const KernelCall& call);
Scratch einsumScratch(const KernelCall& call);
Scratch softmaxScratch(const KernelCall& call);
Scratch expandedFunctionScratch(const KernelCall& call);
Scratch quantizedWeightScratch(const KernelCall& call);

/// MoE and QMoE, on CUDA.
Scratch expertScratch(const KernelCall& call);

/// Whether the node's kernel comes from a library of the user's, or its operator is one that memplan does not know.
bool hasUnknownKernel(const WorkNode& node);
/// What the options give for a kernel whose work space is unknown. Throws Undecided if they give nothing.
Scratch givenScratch(const KernelCall& call);

/// The length of the vector of ones with which a CUDA Gemm spreads its bias, before version 1.31.
Expr gemmOnesLength(const KernelCall& call);

}  // namespace memplan::ort
