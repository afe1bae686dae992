#pragma once

#include <memory>

#include "core/program.h"
#include "cost_models/kernels/workspace.h"

namespace memplan {

enum class TorchPhase : uint8_t { Forward, Backward, Optimizer, Gathering, Prompt, Decoding };

/// One iteration in the steady state.
struct TorchProgram {
  /// A buffer that lasts from iteration to iteration. It starts the program, but PyTorch makes it on first use.
  struct Lasting {
    BufferId buffer = 0;
    size_t firstUse = 0;  ///< The event before which the first iteration allocates it.
  };

  AllocationProgram program;
  std::vector<Lasting> lasting;    ///< Their events come first, in this order.
  std::vector<TorchPhase> phases;  ///< For each step.
  int64_t pagedBytes = 0;          ///< Managed memory, which the allocator never sees.
};

/// Writes a program as Python runs one: a buffer is freed when its last reference goes.
class RunBuilder {
 public:
  struct Held : Buffer {
    BufferId id = 0;
  };
  /// It must not outlive the builder.
  using Storage = std::shared_ptr<const Held>;

  explicit RunBuilder(WorkspaceTarget workspace = {});

  void beginStep(TorchPhase phase, std::string name, std::string op);
  Storage allocate(Buffer buffer);
  Storage scratch(Expr bytes, std::string name) { return allocate({bytes, Buffer::Kind::Scratch, std::move(name)}); }
  void classify(const Storage& storage, Buffer::Kind kind) { built_.program.buffers[storage->id].kind = kind; }
  void allocateLasting(int64_t bytes, std::string name, Buffer::Kind kind = Buffer::Kind::Activation);
  void addPaged(int64_t bytes) { built_.pagedBytes += bytes; }
  /// What earlier iterations left: it is there from this one's start.
  Storage allocateFromEarlier(Buffer buffer);
  void addWeight(int64_t bytes) { built_.program.weights.push_back(bytes); }
  /// The first matrix product of a thread takes cuBLAS's workspace from the allocator. Backward has its own thread.
  void useBlas();
  /// Once the call has its outputs. `guard` is 0 at the shapes where it does not run.
  void useCudnn(const CudnnLayer& layer, CudnnPass pass, Expr guard = 1);

  /// Every Storage must be gone.
  TorchProgram finish() &&;

 private:
  Storage hold(BufferId id);

  WorkspaceTarget workspace_;
  TorchProgram built_;
  std::vector<BufferId> earlier_;
  bool hasBlas_[2] = {};
};

}  // namespace memplan
