#pragma once

#include <string>
#include <vector>

#include "core/program.h"
#include "cost_models/kernels/workspace.h"

namespace memplan {

struct OrtProgramOptions {
  bool cuda = true;             ///< Or the CPU provider.
  int minorVersion = 30;        ///< Of ONNX Runtime 1.x.
  int oldestMinorVersion = 30;  ///< Kernels get the most work space that any version from this one on takes.
  int optimizationLevel = 99;   ///< 0 none, 1 basic, 2 extended, 3 layout, 99 all.
  bool memoryReuse = true;      ///< enable_mem_reuse.
  bool ioBinding = false;       ///< Inputs and outputs stay on the device: outputs outlive the run.
  WorkspaceTarget workspace;
};

struct OrtProgram {
  /// Buffer::Kind::Activation marks exactly what the main graph's memory pattern covers.
  AllocationProgram program;
  std::vector<std::string> caveats;
  bool hasConvolution = false;
  /// The buffers that the nodes of If, Loop and Scan bodies ask for, ascending. They have Buffer::Kind::Scratch.
  std::vector<BufferId> subgraphBuffers;
  /// False where an input has no declared shape: the runtime then makes no memory patterns.
  bool allowsMemoryPatterns = true;
};

/// What ONNX Runtime requests and releases in one run of `graph`, with memory patterns off.
/// Throws Undecided for a size without a bound.
OrtProgram buildOrtProgram(const Graph& graph, const OrtProgramOptions& options);

}  // namespace memplan
