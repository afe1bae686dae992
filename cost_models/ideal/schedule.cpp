#include "cost_models/ideal/schedule.h"

#include <numeric>

namespace memplan {
namespace {

class InOrderScheduler {
 public:
  InOrderScheduler(const Graph& graph, const StorageMap& storage)
      : graph_(graph), storage_(storage), states_(graph.tensors.size()) {}

  AllocationProgram build() && {
    for (const Tensor& tensor : graph_.tensors) {
      if (tensor.origin == Tensor::Origin::Weight) program_.weights.push_back(tensor.bytes().bounds().hi);
    }
    if (graph_.idleWeightBytes > 0) program_.weights.push_back(graph_.idleWeightBytes);
    forEachBlock(graph_.main, [&](const Block& block) {
      expect(block.outputs);
      for (const Node& node : block.nodes) {
        expect(node.inputs);
        expect(node.captured);
      }
    });

    program_.beginStep("(inputs)", "");
    allocate(graph_.main.inputs, Buffer::Kind::Input);
    freeUnread(graph_.main.inputs);
    for (const Node& node : graph_.main.nodes) run(node);
    for (const TensorId output : graph_.main.outputs) {
      const State* state = stateOf(output);
      if (state != nullptr && state->buffer && program_.buffers[*state->buffer].kind != Buffer::Kind::Input)
        program_.buffers[*state->buffer].kind = Buffer::Kind::Output;
    }
    return std::move(program_);
  }

 private:
  struct State {
    size_t readsLeft = 0;
    std::optional<BufferId> buffer;
  };

  State* stateOf(TensorId tensor) {
    return tensor == kNoTensor || storage_[tensor] == kNoTensor ? nullptr : &states_[storage_[tensor]];
  }

  void expect(llvm::ArrayRef<TensorId> reads) {
    for (const TensorId tensor : reads) {
      if (State* state = stateOf(tensor)) ++state->readsLeft;
    }
  }

  void allocate(llvm::ArrayRef<TensorId> tensors, Buffer::Kind kind) {
    for (const TensorId id : tensors) {
      if (id == kNoTensor || storage_[id] != id || graph_.tensors[id].origin == Tensor::Origin::Weight) continue;
      const Tensor& tensor = graph_.tensors[id];
      states_[id].buffer = program_.allocate(
          {.bytes = tensor.bytes() * tensor.guard, .kind = kind, .name = tensor.name, .shape = tensor.boundedShape()});
    }
  }

  void freeUnread(llvm::ArrayRef<TensorId> tensors) {
    for (const TensorId tensor : tensors) {
      State* state = stateOf(tensor);
      if (state == nullptr || state->readsLeft > 0 || !state->buffer) continue;
      program_.free(*state->buffer);
      state->buffer.reset();
    }
  }

  void finishReading(llvm::ArrayRef<TensorId> reads) {
    for (const TensorId tensor : reads) {
      if (State* state = stateOf(tensor)) --state->readsLeft;
    }
    freeUnread(reads);
  }

  void run(const Node& node) {
    // A branch's results become the outputs of the If, whereas a loop fills its outputs as it goes.
    const bool outputsComeLast = node.op == "If";
    program_.beginStep(node.name, node.op);
    if (!outputsComeLast) allocate(node.outputs, Buffer::Kind::Activation);
    for (const Block& block : node.blocks) {
      allocate(block.inputs, Buffer::Kind::Activation);
      freeUnread(block.inputs);
      for (const Node& inner : block.nodes) run(inner);
      program_.beginStep(node.name, node.op);
      finishReading(block.outputs);
    }
    if (outputsComeLast) allocate(node.outputs, Buffer::Kind::Activation);
    finishReading(node.inputs);
    finishReading(node.captured);
    freeUnread(node.outputs);
  }

  const Graph& graph_;
  const StorageMap& storage_;
  std::vector<State> states_;
  AllocationProgram program_;
};

}  // namespace

StorageMap separateStorage(const Graph& graph) {
  StorageMap storage(graph.tensors.size());
  std::iota(storage.begin(), storage.end(), 0);
  return storage;
}

AllocationProgram scheduleInOrder(const Graph& graph, const StorageMap& storage) {
  return InOrderScheduler(graph, storage).build();
}

}  // namespace memplan
