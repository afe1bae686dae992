#pragma once

#include <map>

#include "cost_models/torch/eager/kernel_facts.h"
#include "cost_models/torch/module.h"

namespace memplan::eager {

/// A tensor that Python or autograd refers to.
struct LiveTensor {
  RunBuilder::Storage storage;  ///< Null for a parameter, and for a view of one.
  DataType type = DataType::Undefined;
  Dims strides;
  bool needsGradient = false;
};

/// What one kernel leaves for its backward pass.
struct TapeEntry {  // NOLINT(bugprone-exception-escape): moving a variant is taken to throw
  struct Operand {
    DataType type = DataType::Undefined;
    DataType computedAs = DataType::Undefined;
    bool needsGradient = false;
  };
  std::vector<Operand> operands;
  std::vector<RunBuilder::Storage> saved;
  std::optional<CudnnLayer> cudnnLayer;
};

/// Runs kernels as eager mode does.
class ForwardPass {
 public:
  ForwardPass(const EagerGraph& graph, const TorchJob& job, RunBuilder& builder);

  /// By tensor. A tensor that is gone has an empty entry.
  std::vector<LiveTensor> values;

  /// Also drops the references that end with it.
  TapeEntry run(size_t kernel, TorchPhase phase);
  /// As at the end of an autocast block.
  void dropWeightCache() { halfWeights_.clear(); }

 private:
  DataType computeType(const Kernel& kernel, const KernelFacts& facts) const;
  LiveTensor prepare(TensorId id, const Kernel& kernel, const KernelFacts& facts, DataType as);
  LiveTensor produce(TensorId id, const Kernel& kernel, const KernelFacts& facts,
                     const std::vector<LiveTensor>& operands, DataType as);
  std::optional<CudnnLayer> layerOf(const Kernel& kernel, const std::vector<LiveTensor>& operands) const;
  void save(const Kernel& kernel, const KernelFacts& facts, const std::vector<LiveTensor>& operands, TapeEntry& entry);

  const EagerGraph& graph_;
  const TorchJob& job_;
  RunBuilder& builder_;
  std::vector<std::vector<TensorId>> releases_;
  std::map<TensorId, RunBuilder::Storage> halfWeights_;
};

inline bool isFloating(DataType type) { return precisionOf(type).has_value(); }

}  // namespace memplan::eager
