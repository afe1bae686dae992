#pragma once

#include <string>
#include <vector>

#include "core/evaluator.h"
#include "core/graph.h"

namespace memplan {

using BufferId = uint32_t;

struct Buffer {
  enum class Kind : uint8_t {
    Input,       ///< A model input on the device.
    Activation,  ///< Holds one tensor, or several in turn.
    Output,      ///< A model output.
    Scratch,     ///< A kernel's work space.
    Direct,      ///< Taken from the driver, past the runtime's allocator.
    Gradient,    ///< Of a parameter.
    OptimizerState,
    Cache,  ///< Attention's keys and values, kept for later tokens.
  };

  Expr bytes;  ///< Never data-dependent, never negative at a shape that the model accepts. A size of 0 is no request.
  Kind kind = Kind::Activation;
  std::string name;  ///< Of its first tensor, for reports.
  Dims shape;        ///< Likewise; empty for scratch.
};

/// A node as the runtime executes it, or a phase of the run such as "(inputs)".
struct Step {
  std::string name;
  std::string op;
};

struct Event {
  bool allocates = true;  ///< Or frees.
  BufferId buffer = 0;
  uint32_t step = 0;
};

/// What a library such as cuDNN takes from the allocator for one kernel, and gives back at once. Its real size is
/// anything from 0 to `mostBytes`, so it counts as reserved memory and never as live.
struct Workspace {
  Expr mostBytes;
  uint32_t step = 0;
  uint32_t beforeEvent = 0;  ///< The number of events that precede it.
  bool isOptional = false;   ///< Where the allocator refuses it, the runtime takes a kernel that needs none.
};

/// The device allocations of one run, in order, with symbolic sizes.
/// A runtime model writes it, the prover bounds it, and an allocator model replays it.
/// Each buffer is allocated once and freed at most once; one that is not freed outlives the run.
struct AllocationProgram {
  std::vector<int64_t> weights;  ///< Bytes of each; loaded before the first run, and never freed.
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Event> events;
  std::vector<Workspace> workspaces;  ///< In order.
  /// What the runtime needs of the dimensions beyond what the model does, such as a kernel's limit on its elements.
  /// A set of shapes fits only if every one of them meets all of these.
  std::vector<Requirement> limits;

  /// Events added from now on belong to this step.
  void beginStep(std::string name, std::string op);
  BufferId allocate(Buffer buffer);
  void free(BufferId buffer);
  void useWorkspace(Expr mostBytes, bool isOptional = false);
  int64_t weightBytes() const;
};

/// The sizes of a program's buffers at one shape, and the live peak that they give.
struct SizedRun {
  Point point;
  std::vector<int64_t> bufferBytes;
  std::vector<int64_t> workspaceBytes;  ///< The most for each.
  int64_t peakLiveBytes = 0;            ///< Weights included.
  size_t peakEvent = 0;                 ///< The first event after which that much is live.
};

/// The workspace that, with what is live beside it, comes to most.
struct WorkspacePeak {
  uint32_t step = 0;
  int64_t bytes = 0;
  int64_t addedBytes = 0;  ///< How far the two pass the live peak.
};

/// Empty where the run takes none.
std::optional<WorkspacePeak> findWorkspacePeak(const AllocationProgram& program, const SizedRun& run);

/// Evaluates a program's sizes. Models have few distinct ones, and each is computed once.
class ProgramSizer {
 public:
  explicit ProgramSizer(const AllocationProgram& program);

  /// Throws Overflow past limits::kBytes.
  SizedRun at(const Point& point) const;
  /// Far quicker, as it goes over no events: the values of `distinctSizes`, and after them the distinct workspaces.
  std::vector<int64_t> distinctAt(const Point& point) const;

  /// Of these places in `distinctAt`.
  std::vector<Expr> formulasOf(llvm::ArrayRef<uint32_t> places) const;

  const AllocationProgram& program() const { return program_; }
  const std::vector<Expr>& distinctSizes() const { return distinct_; }
  /// For each buffer, its place in `distinctSizes`.
  const std::vector<uint32_t>& sizeIndex() const { return sizeIndex_; }
  /// For each workspace, its place in `distinctAt`.
  const std::vector<uint32_t>& workspaceIndex() const { return workspaceIndex_; }

 private:
  const AllocationProgram& program_;
  int64_t weightBytes_;
  std::vector<uint32_t> sizeIndex_;
  std::vector<uint32_t> workspaceIndex_;
  std::vector<Expr> distinct_;
  std::vector<Expr> withWorkspaces_;
  Evaluator evaluator_;
};

}  // namespace memplan
