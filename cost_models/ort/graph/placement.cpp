#include "cost_models/ort/graph/placement.h"

#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/scratch/cudnn_workspace.h"

namespace memplan::ort {
namespace {

/// The runtime will keep such a weight on the host if that keeps shape arithmetic there.
bool isSmallWeight(const WorkValue& value) {
  constexpr int64_t kMostElements = 100;
  return value.isWeight() && value.elementCount().bounds().hi <= kMostElements;
}

bool readsFromDevice(const WorkNode& node, size_t slot) { return !node.onCpu && !readsFromHost(node, slot); }

bool isNarrowFloat(DataType type) { return isHalf(type) || (!isInteger(type) && bitsOf(type) <= 8); }

/// Whether the node would need a copy to the device for every input that is not at hand on the host anyway.
bool prefersCpu(const WorkGraph& graph, const WorkNode& node, const std::vector<bool>& holdsShapeData) {
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const WorkValue& input = graph.in(node, slot);
    if (node.inputs[slot] == kNoTensor || isNarrowFloat(input.type)) return false;
    if (isSmallWeight(input) || (input.role == WorkValue::Role::Input && !input.fromOuterScope)) continue;
    if (!holdsShapeData[node.inputs[slot]] || readsFromHost(node, slot)) return false;
  }
  return true;
}

/// ConvTranspose has the code for it too, but no release was seen to run it.
bool repacks(const WorkNode& node, size_t slot) { return node.channelsLast && slot == 1 && node.is("Conv"); }

struct Reads {
  bool onHost = false;
  bool onDevice = false;
};

std::vector<Reads> findReads(WorkGraph& graph) {
  std::vector<Reads> reads(graph.valueCount());
  for (const WorkNode* node : graph.order()) {
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      if (node->inputs[slot] == kNoTensor) continue;
      Reads& read = reads[node->inputs[slot]];
      (readsFromDevice(*node, slot) ? read.onDevice : read.onHost) = true;
    }
  }
  return reads;
}

/// The tensor stays on the host under its own name, and the device gets a twin.
void addCopy(WorkGraph& graph, TensorId id, bool toDevice) {
  const TensorId twin = graph.addValueLike(id);
  WorkValue& value = graph[id];
  for (WorkNode* reader : llvm::to_vector(value.readers)) {
    for (size_t slot = 0; slot < reader->inputs.size(); ++slot) {
      if (reader->inputs[slot] == id && readsFromDevice(*reader, slot)) graph.setInput(*reader, slot, twin);
    }
  }
  WorkNode like;
  like.name = value.name;
  value.onHost = true;
  if (toDevice) {
    graph.addNode("MemcpyFromHost", like, {id}, {twin});
    return;
  }
  WorkNode& producer = *value.producer;
  graph.setOutput(producer, producer.slotOfOutput(id), twin);
  graph.addNode("MemcpyToHost", like, {twin}, {id});
}

void addCopiesByName(WorkGraph& graph, std::vector<TensorId>& ids, bool toDevice) {
  llvm::stable_sort(ids, [&](TensorId a, TensorId b) { return graph[a].name < graph[b].name; });
  for (const TensorId id : ids) addCopy(graph, id, toDevice);
}

}  // namespace

void assignProviders(WorkGraph& graph) {
  std::vector<bool> holdsShapeData(graph.valueCount());
  const auto isShapeData = [&](TensorId id) { return id != kNoTensor && holdsShapeData[id]; };
  for (WorkNode* node : graph.order()) {
    const bool hasKernel = graph.options().cuda && hasCudaKernel(graph, *node);
    const bool followsShapeData = llvm::any_of(node->inputs, isShapeData) || llvm::any_of(node->captured, isShapeData);
    node->onCpu = !hasKernel || (followsShapeData && prefersCpu(graph, *node, holdsShapeData));
    if (!(node->onCpu && followsShapeData) && !(hasKernel && writesToHost(*node))) continue;
    for (const TensorId output : node->outputs) {
      if (output != kNoTensor) holdsShapeData[output] = true;
    }
  }
}

void insertCopies(WorkGraph& graph) {
  const std::vector<Reads> reads = findReads(graph);
  std::vector<TensorId> toDevice;
  std::vector<TensorId> toHost;
  for (TensorId id = 0; id < reads.size(); ++id) {
    WorkValue& value = graph[id];
    if (value.producer != nullptr) value.onHost = value.producer->onCpu || writesToHost(*value.producer);
    if (value.producer != nullptr || (value.fromOuterScope && !value.isWeight())) {
      if (value.onHost && reads[id].onDevice) toDevice.push_back(id);
      if (!value.onHost && reads[id].onHost && value.producer != nullptr) toHost.push_back(id);
    }
  }
  for (const TensorId id : graph.inputs()) {
    if (graph[id].isWeight()) continue;
    graph[id].onHost = reads[id].onHost || graph[id].readers.empty();
    if (reads[id].onHost && reads[id].onDevice) addCopy(graph, id, true);
  }
  addCopiesByName(graph, toDevice, true);
  addCopiesByName(graph, toHost, false);
}

// What a subgraph reads stays on the host only if it looks like a shape.
std::vector<int64_t> weightsOnProvider(WorkGraph& graph) {
  std::vector<int64_t> weights;
  std::vector<bool> loaded(graph.valueCount());
  const auto load = [&](TensorId id) {
    if (!graph[id].isWeight() || graph[id].fromOuterScope || loaded[id]) return;
    loaded[id] = true;
    if (const int64_t bytes = graph[id].bytes().bounds().hi; bytes > 0) weights.push_back(bytes);
  };
  const bool cuda = graph.options().cuda;
  for (const WorkNode* node : graph.order()) {
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      if ((!cuda || readsFromDevice(*node, slot)) && !repacks(*node, slot)) load(node->inputs[slot]);
    }
    for (const TensorId id : node->captured) {
      if (!cuda || !isSmallWeight(graph[id]) || !isInteger(graph[id].type)) load(id);
    }
    if (const int64_t bytes = cudnnStateBytes({graph, *node}); bytes > 0) weights.push_back(bytes);
    if (const int64_t bytes = bytesHeldByKernel(graph, *node); bytes > 0) weights.push_back(bytes);
  }
  return weights;
}

std::vector<RepackedWeight> repackedWeights(WorkGraph& graph) {
  if (!graph.options().prefersChannelsLast) return {};
  std::vector<int> uses(graph.valueCount());
  for (const WorkNode* node : graph.order()) {
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      if (node->inputs[slot] != kNoTensor && readsFromDevice(*node, slot)) ++uses[node->inputs[slot]];
    }
    for (const TensorId id : node->captured) ++uses[id];
  }
  std::vector<RepackedWeight> copies;
  for (const WorkNode& node : graph.nodes()) {
    if (node.removed || !repacks(node, 1)) continue;
    if (const int64_t bytes = graph.in(node, 1).bytes().bounds().hi; bytes > 0)
      copies.push_back({bytes, /*dropsOriginal=*/--uses[node.input(1)] == 0});
  }
  return copies;
}

}  // namespace memplan::ort
