#pragma once

#include <string>
#include <vector>

#include "cost_models/torch/module.h"

namespace memplan {

/// Counts are multiples of a parameter's size, for the default on CUDA: `foreach`, over one parameter group.
struct OptimizerCost {
  enum class Form : uint8_t {
    LikeParameter,
    Float32,   ///< bitsandbytes'.
    EightBit,  ///< Likewise, with a scale for each block.
    Factored,  ///< Transformers' Adafactor: a float for each row and each column.
  };

  std::string_view name;
  int state = 0;
  int temporaries = 0;  ///< During the step, for all parameters at once.
  bool canFuse = false;
  /// In multiples of a sparse gradient; 0 where it refuses them.
  int sparseTemporaries = 0;
  Form form = Form::LikeParameter;
  bool isPaged = false;

  /// The bytes of each of its tensors for this parameter.
  std::vector<int64_t> stateOf(const Parameter& parameter) const;
  /// Whether that state is in managed memory, which the driver moves to the host when the device is full.
  bool pages(const Parameter& parameter) const;
  /// What it holds only while it updates this parameter.
  std::vector<int64_t> ownTemporariesOf(const Parameter& parameter) const;
};

std::vector<std::string> optimizerNames();
/// It also takes the Trainer's spellings, such as paged_adamw_8bit. Throws BadInput.
const OptimizerCost& findOptimizer(std::string_view name);

}  // namespace memplan
