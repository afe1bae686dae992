#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/domain.h"
#include "core/expr_pool.h"
#include "core/graph.h"
#include "job/inputs.h"
#include "onnx_import/source_model.h"

namespace memplan {

/// One input of the model, as it was bound to dimensions.
struct BoundInput {
  TensorId tensor = kNoTensor;
  std::string layout;  ///< "NCHW" or the like for an image, else empty.
};

struct Model {
  std::unique_ptr<ExprPool> pool;
  Graph graph;
  /// The shapes asked for, whether or not the model accepts them.
  Domain domain;
  std::vector<BoundInput> inputs;
  /// Whether the flags changed a size that the file fixes.
  bool resized = false;
  /// Whether the batch dimension has no range of its own, and runs to limits::kBatch.
  bool batchIsOpen = false;
  /// Whether its code loops over the batch, so that the batches end with the last that was traced.
  bool batchEndsWithTrace = false;
  std::string name;  ///< Its own, where it is no file.
  /// Of a resized model: a node that holds the old size and accepts the new one. A new export would differ there.
  std::string bakedNode;
  /// Sizes that follow from the dimensions: "total = past + seq".
  std::vector<std::string> derived;
  /// Where the file is wrong, or must change before the plan holds.
  std::vector<std::string> warnings;
  /// What the result rests on, from `bounds`, `assumed` and `trustDeclared`.
  std::vector<std::string> assumptions;
};

/// Derives every tensor's shape over the requested ranges. Throws BadInput or Undecided.
Model importModel(const SourceModel& source, const InputRequest& request);

/// Dimensions with one value may be left out, and so may a batch that can be `batch`. `flag` is for messages.
Point parsePoint(const Domain& domain, const Named<int64_t>& named, std::string_view flag, int64_t batch = 1);

}  // namespace memplan
