#pragma once

#include "cost_models/torch/eager/eager_graph.h"

namespace memplan::eager {

/// Whether the output shares its input's storage.
enum class Aliasing : uint8_t { Never, View, Reshape };
/// The type that a kernel computes in under autocast.
enum class CastPolicy : uint8_t { Promote, Half, Float };
/// What autograd keeps for the backward pass.
enum class Saves : uint8_t { Everything, Nothing, Inputs, OtherOperand, Output, InputAndIndices, Mask, Integers };

struct KernelFacts {
  Aliasing aliasing = Aliasing::Never;
  CastPolicy cast = CastPolicy::Promote;
  Saves saves = Saves::Everything;
  bool needsContiguous = false;  ///< It copies an input that is not.
  bool keepsLayout = false;      ///< Its output has its input's order of axes in memory.
  bool passesGradient = false;   ///< An input's gradient is the output's, with no new buffer.
  bool usesBlas = false;
};

KernelFacts factsOf(const Kernel& kernel, const EagerGraph& graph);

/// In elements.
Dims contiguousStrides(const Dims& shape);
bool isContiguous(const Dims& shape, const Dims& strides);
/// The strides of `kernel`'s output as a view of its input; empty where PyTorch would copy, as far as can be shown.
std::optional<Dims> viewStrides(const Kernel& kernel, const Dims& from, const Dims& strides, const Dims& to);

}  // namespace memplan::eager
