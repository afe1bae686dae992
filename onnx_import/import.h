#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/domain.h"
#include "core/expr_pool.h"
#include "core/graph.h"
#include "onnx_import/source_model.h"

namespace memplan {

/// What the user says of the model's inputs. Each text is a flag's value.
struct InputRequest {
  std::string res;                   ///< "450..1000", or "480x640,450..1000x1000".
  std::vector<std::string> dims;     ///< "seq=1..512", or "total=past+seq".
  std::vector<std::string> shapes;   ///< "images=1x3x450..1000x640".
  std::vector<std::string> values;   ///< "sr=16000".
  std::vector<std::string> where;    ///< "height*width <= 1000000".
  std::vector<std::string> bounds;   ///< "frames=2000": the most that a data-dependent size or value can be.
  std::vector<std::string> assumed;  ///< "lanes=float32[batch,4,72]": an output of an unknown operator.
  bool trustDeclared = false;        ///< Unknown operators give the shapes that the file declares.
  std::optional<int64_t> batch;
  /// A batch dimension with no range of its own runs to limits::kBatch, so that the largest can be found.
  bool searchBatch = false;
  /// "batch=2,height=450": shapes to be evaluated. A dimension with no range takes the span of these.
  std::vector<std::string> points;
  std::string pointFlag = "--run";  ///< For messages.
};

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

/// Reads "batch=2,height=450". Dimensions with one value may be left out, and so may a batch that can be `batch`.
Point parsePoint(const Domain& domain, std::string_view text, std::string_view flag, int64_t batch = 1);

}  // namespace memplan
