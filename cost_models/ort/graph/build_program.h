#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/program.h"
#include "cost_models/kernels/workspace.h"
#include "cost_models/ort/genai_buffers.h"
#include "cost_models/ort/graph/repacked_weight.h"

namespace memplan {

struct OrtProgramOptions {
  bool cuda = true;                  ///< Or the CPU provider.
  int minorVersion = 32;             ///< Of ONNX Runtime 1.x.
  int optimizationLevel = 99;        ///< 0 none, 1 basic, 2 extended, 3 layout, 99 all.
  bool memoryReuse = true;           ///< enable_mem_reuse.
  bool ioBinding = false;            ///< Inputs and outputs stay on the device: outputs outlive the run.
  bool prefersChannelsLast = false;  ///< prefer_nhwc.
  /// --scratch: the most bytes that a node takes, for operators whose work space is unknown.
  std::map<std::string, int64_t> scratchByOperator;
  /// Whether unknown work space is refused. If not, it is left out, with a caveat, and no verdict may follow.
  bool needsAllScratch = true;
  WorkspaceTarget workspace;
  int capability = 0;  ///< Of the card; 0 where it is not known.
};

struct OrtProgram {
  /// Buffer::Kind::Activation marks exactly what the main graph's memory pattern covers.
  AllocationProgram program;
  std::vector<std::string> caveats;
  /// The buffers that the nodes of If, Loop and Scan bodies ask for, ascending. They have Buffer::Kind::Scratch.
  std::vector<BufferId> subgraphBuffers;
  /// False where an input has no declared shape: the runtime then makes no memory patterns.
  bool allowsMemoryPatterns = true;
  /// The program's weights, apart: those that stay as they are loaded, and the copies that kernels then make.
  std::vector<int64_t> untouchedWeights;
  std::vector<RepackedWeight> repackedWeights;
  /// The types of the convolutions that cuDNN runs.
  std::set<DataType> convolutionTypes;
  /// Whether prefer_nhwc could be planned.
  bool allowsChannelsLast = true;
  std::optional<GenAiBuffers> genAi;
};

/// What ONNX Runtime requests and releases in one run of `graph`, with memory patterns off.
/// Throws Undecided for a size without a bound, and for unknown work space.
OrtProgram buildOrtProgram(const Graph& graph, const OrtProgramOptions& options);

}  // namespace memplan
