// Upper bounds on the workspace that cuDNN asks for. The real size is anything from 0 to the bound. They are fitted
// to cuDNN's own answers, so they err upward nearly always, and are no proof: docs/workspace.md has the rates.
#pragma once

#include <variant>
#include <vector>

#include "core/data_type.h"
#include "core/expr.h"

namespace memplan {

/// What ranks cuDNN's engines. PyTorch asks A. ONNX Runtime asks B, or A under cudnn_conv_algo_search=HEURISTIC.
enum class CudnnHeuristic : uint8_t { A, B, Either };

/// The card and the settings that decide which engines cuDNN picks.
struct WorkspaceTarget {
  bool counted = true;
  /// Such as 75 and 90: the worst of these counts. Empty for the worst of the common cards, which leaves out 100.
  /// One that was not surveyed stands for the worst of all that were.
  std::vector<int> capabilities;
  bool channelsLast = false;  ///< As under prefer_nhwc: every convolution has its channels last.
  bool tf32 = true;
  CudnnHeuristic heuristic = CudnnHeuristic::Either;
};

enum class CudnnPass : uint8_t { Forward, BackwardData, BackwardWeights };

/// Shapes are in ONNX's order for Conv and ConvTranspose, with the channels second, whatever their order in memory.
struct Convolution {
  DataType type = DataType::Float32;
  Dims input;
  Dims filter;
  Dims output;
  int64_t groups = 1;
  int64_t stride = 1;    ///< The largest of any axis.
  int64_t dilation = 1;  ///< Likewise.
  bool transposed = false;
  bool channelsLast = false;
  bool mayPadUnevenly = false;  ///< More on one side than on the other.
};

/// A stack of LSTM, GRU or plain recurrent layers, which cuDNN runs in one call.
struct Recurrence {
  DataType type = DataType::Float32;
  int64_t gates = 1;  ///< 4 for an LSTM, 3 for a GRU.
  Expr steps;
  Expr batch;
  Expr inputSize;
  Expr hiddenSize;
  int64_t directions = 1;
  int64_t layers = 1;
  bool trains = false;  ///< The gates that it then keeps for the backward pass are not workspace.
};

using CudnnLayer = std::variant<Convolution, Recurrence>;

/// 0 unless the target is counted.
Expr mostWorkspaceBytes(const CudnnLayer& layer, CudnnPass pass, const WorkspaceTarget& target);

}  // namespace memplan
