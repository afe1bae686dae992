#pragma once

#include "core/graph.h"

/// An ONNX export, taken back to the kernels that eager mode ran.
namespace memplan::eager {

struct EagerTensor {
  std::string name;
  Dims shape;
  DataType type = DataType::Undefined;
  Expr guard = 1;
  bool isWeight = false;
  bool onHost = false;  ///< Sizes, indices and scalars that Python holds as numbers.
  bool hasMadeUpName = false;

  Expr bytesAs(DataType as) const { return bytesOf(as, product(shape)) * guard; }
};

struct Kernel {
  std::string name;
  /// An ONNX operator, or Linear, Activation or FusedAttention.
  std::string op;
  std::vector<std::string> scope;  ///< The modules that it runs in, the outermost first.
  std::vector<TensorId> inputs;    ///< Only those on the device.
  std::vector<TensorId> outputs;
  const Node* node = nullptr;
  bool keepsOperands = false;  ///< They are local variables, which live until its module returns.
};

struct EagerGraph {
  std::vector<EagerTensor> tensors;
  std::vector<Kernel> kernels;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  bool hasScopes = false;
  bool hasLoops = false;
  bool hasAttention = false;
};

/// Throws Undecided for a size without a bound.
EagerGraph lowerToKernels(const Graph& graph);
/// Joins what the exporter split, and splits what it folded. In fusions.cpp.
void restoreKernels(EagerGraph& graph, bool fusedAttention);
/// For each kernel, the tensors whose last Python reference goes after it. In lifetimes.cpp.
std::vector<std::vector<TensorId>> findReleases(const EagerGraph& graph);

}  // namespace memplan::eager
