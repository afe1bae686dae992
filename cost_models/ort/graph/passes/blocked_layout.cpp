// The CPU provider keeps images in blocks of channels from one convolution to the next, and reorders them at the ends.
#include <cmath>
#include <unordered_map>

#include "cost_models/ort/graph/passes/matching.h"
#include "cost_models/ort/graph/passes/passes.h"

namespace memplan::ort {
namespace {

/// That of AVX-512. Other processors have blocks of 8, which pad less.
constexpr int64_t kChannelBlock = 16;

int64_t paddedChannels(int64_t channels) { return roundUp(channels, kChannelBlock); }

/// The blocked twin of an image.
struct BlockedImage {
  TensorId id = kNoTensor;
  /// Images surely have one size if they were halved equally often since the same origin.
  std::pair<TensorId, int64_t> lineage;
  size_t uses = 0;  ///< Of the plain image, when it got its twin.
};

/// Whether a convolution or pool divides both sides by its stride, and no more than halves them.
bool keepsLineage(const WorkNode& node, llvm::ArrayRef<int64_t> kernel) {
  const auto item = [&](std::string_view name, size_t index, int64_t fallback) {
    const Attribute* list = node.attribute(name);
    return list != nullptr && index < list->integers.size() ? list->integers[index] : fallback;
  };
  const bool padsToSame = node.textAttribute("auto_pad", "").starts_with("SAME");
  return kernel.size() == 2 && llvm::all_of(std::array<size_t, 2>{0, 1}, [&](size_t axis) {
           return item("dilations", axis, 1) == 1 && item("strides", axis, 1) == item("strides", 0, 1) &&
                  item("strides", axis, 1) <= 2 &&
                  (padsToSame || item("pads", axis, 0) + item("pads", axis + 2, 0) + 1 == kernel[axis]);
         });
}

class ChannelBlocker {
 public:
  explicit ChannelBlocker(WorkGraph& graph) : graph_(graph) {}

  bool run() {
    for (WorkNode* node : std::vector(graph_.order())) {
      const WorkValue& result = graph_.out(*node);
      if (!node->removed && result.type == DataType::Float32 && result.rank() == 4 && node->outputs.size() == 1)
        visit(*node);
    }
    for (const TensorId plain : plainImages_) {
      if (graph_[plain].readers.empty() && !graph_[plain].isOutput) continue;
      const TensorId twin = twins_.at(plain).id;
      graph_.addNode("ReorderOutput", *graph_[twin].producer, {twin}, {plain}, kContribDomain);
    }
    return !plainImages_.empty();
  }

 private:
  void visit(WorkNode& node) {
    if (node.isAny({"Conv", "FusedConv"})) return blockConv(node);
    if (node.isAny({"MaxPool", "AveragePool"})) return blockPool(node);
    const auto isReady = [&](TensorId id) { return twins_.contains(id) || graph_[id].producer == nullptr; };
    if (!twins_.contains(node.input(0)) || !llvm::all_of(node.inputs, isReady)) return;
    if (node.isAny({"GlobalMaxPool", "GlobalAveragePool"})) return blockPool(node);
    if (node.isAny({"Resize", "Upsample"}) && upsamplesByWholeFactors(node))
      return blockInPlace(node, {node.output(0), 0});
    if (node.is("BatchNormalization")) return blockChannelScale(node);
    if (!llvm::all_of(node.inputs, [&](TensorId id) { return twins_.contains(id); })) return;
    if (node.isAny({"Add", "Sum", "Mul"})) return blockBinary(node);
    if (node.is("Concat")) return blockConcat(node);
    if (node.isAny({"Relu", "Sigmoid", "Tanh", "HardSigmoid", "Gelu", "QuickGelu"})) blockActivation(node);
  }

  TensorId addTwinOf(TensorId plain) {
    Dims shape = graph_[plain].shape;
    shape[1] = kChannelBlock * ceilDiv(shape[1], kChannelBlock);
    return graph_.addValue(graph_[plain].name, DataType::Float32, shape);
  }

  /// The plain image has no producer until the end, when it gets a ReorderOutput if it is still read.
  void record(TensorId plain, TensorId twin, std::pair<TensorId, int64_t> lineage) {
    twins_[plain] = {twin, lineage, graph_[plain].readers.size() + (graph_[plain].isOutput ? 1 : 0)};
    plainImages_.push_back(plain);
  }

  void blockInPlace(WorkNode& node, std::pair<TensorId, int64_t> lineage) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (const auto twin = twins_.find(node.inputs[slot]); twin != twins_.end())
        graph_.setInput(node, slot, twin->second.id);
    }
    const TensorId plain = node.output(0);
    graph_.setOutput(node, 0, addTwinOf(plain));
    record(plain, node.output(0), lineage);
  }

  void blockWindow(WorkNode& node, std::string_view op, llvm::ArrayRef<int64_t> kernel, bool readsBlocks) {
    const TensorId image = node.input(0);
    std::pair<TensorId, int64_t> lineage{node.output(0), 0};
    if (const auto twin = twins_.find(image); twin != twins_.end() && readsBlocks && keepsLineage(node, kernel)) {
      const Attribute* strides = node.attribute("strides");
      lineage = twin->second.lineage;
      lineage.second += strides != nullptr && llvm::is_contained(strides->integers, 2) ? 1 : 0;
    }
    WorkNode& blocked = fuse(graph_, {&node}, op, node.inputs, kContribDomain);
    blockInPlace(blocked, lineage);
    if (!readsBlocks) return graph_.setInput(blocked, 0, image);
    if (twins_.contains(image)) return;
    const auto [reordered, isNew] = reorderedInputs_.try_emplace(image);
    if (isNew) graph_.addNode("ReorderInput", node, {image}, {reordered->second = addTwinOf(image)}, kContribDomain);
    graph_.setInput(blocked, 0, reordered->second);
  }

  void blockConv(WorkNode& node) {
    const WorkValue& weights = graph_.in(node, 1);
    if (!weights.isConstant() || !isStatic(weights.weak) || weights.rank() != 4 || node.input(3) != kNoTensor) return;
    const Ints sizes = *staticSizes(weights.weak);
    const int64_t groups = std::max<int64_t>(node.integerAttribute("group", 1), 1);
    const bool isDepthwise = sizes[1] == 1 && sizes[0] == groups;
    const bool isShallow = groups == 1 && sizes[1] < kChannelBlock;
    const bool fillsBlocks = sizes[1] % kChannelBlock == 0 && sizes[0] / groups % kChannelBlock == 0;
    if (groups > 1 ? sizes[0] % 4 != 0 || !(isDepthwise || fillsBlocks) : !isShallow && sizes[1] % 4 != 0) return;
    const int64_t depth = groups > 1 || isShallow ? sizes[1] : paddedChannels(sizes[1]);
    if (depth != sizes[1] || sizes[0] % kChannelBlock != 0)
      graph_.setInput(
          node, 1,
          graph_.addConstant(weights.name, weights.type, {paddedChannels(sizes[0]), depth, sizes[2], sizes[3]}));
    blockWindow(node, node.is("Conv") ? "BlockedConv" : "BlockedFusedConv", {sizes[2], sizes[3]}, !isShallow);
  }

  /// It becomes a depthwise convolution of size 1.
  void blockChannelScale(WorkNode& node) {
    const TensorId weights =
        graph_.addConstant(node.name, DataType::Float32, {graph_[twins_.at(node.input(0)).id].shape[1], 1, 1, 1});
    blockInPlace(fuse(graph_, {&node}, "BlockedConv", {node.input(0), weights, node.input(2)}, kContribDomain),
                 twins_.at(node.input(0)).lineage);
  }

  bool fillsItsBlocks(TensorId image) const {
    const WeakShape& shape = graph_[image].weak;
    return hasRank(shape, 4) && (*shape)[1].isNumber() && (*shape)[1].code() % kChannelBlock == 0;
  }

  void blockPool(WorkNode& node) {
    const Attribute* kernel = node.attribute("kernel_shape");
    const bool countsOverhang =
        node.integerAttribute("ceil_mode", 0) == 1 && node.integerAttribute("count_include_pad", 0) != 0;
    if (fillsItsBlocks(node.input(0)) && !countsOverhang)
      blockWindow(node, node.op, kernel != nullptr ? kernel->integers : std::vector<int64_t>(), true);
  }

  bool upsamplesByWholeFactors(const WorkNode& node) const {
    const WorkValue& scales = graph_.in(node, node.opset >= 11 ? 2 : 1);
    if (!scales.isConstant() || !scales.elements || scales.elements->size() != 4) return false;
    const std::string_view mode = node.textAttribute("mode", "nearest");
    const bool roundsDown = node.opset < 11 || node.textAttribute("nearest_mode", "") == "floor";
    return (mode == "linear" || (mode == "nearest" && roundsDown)) && llvm::all_of(*scales.elements, [](Expr scale) {
             return std::fmod(floatValue(scale).value_or(0.5), 1) == 0;
           });
  }

  /// The convolution that gives the image, if nothing else reads it and no activation has been applied.
  WorkNode* openConvOf(TensorId plain) const {
    const BlockedImage& twin = twins_.at(plain);
    WorkNode* conv = graph_[twin.id].producer;
    return twin.uses == 1 && conv->is("BlockedConv") ? conv : nullptr;
  }

  void dissolveInto(WorkNode& node, TensorId input) {
    graph_.remove(node);
    const BlockedImage twin = twins_.at(input);
    record(node.output(0), twin.id, twin.lineage);
  }

  void blockBinary(WorkNode& node) {
    const BlockedImage first = twins_.at(node.input(0));
    const bool haveOneSize = llvm::all_of(node.inputs, [&](TensorId id) {
      return graph_[id].shape[1] == graph_.in(node, 0).shape[1] &&
             (twins_.at(id).lineage == first.lineage || surelySame(graph_[id].weak, graph_.in(node, 0).weak));
    });
    if (node.is("Mul") && !haveOneSize) return;
    for (size_t slot = 0; slot < 2 && haveOneSize && node.inputs.size() == 2 && !node.is("Mul"); ++slot) {
      WorkNode* conv = openConvOf(node.inputs[slot]);
      if (conv == nullptr || conv->input(3) != kNoTensor) continue;
      graph_.setInput(*conv, 3, twins_.at(node.inputs[1 - slot]).id);
      return dissolveInto(node, node.inputs[slot]);
    }
    blockInPlace(node, haveOneSize ? first.lineage : std::pair<TensorId, int64_t>(node.output(0), 0));
  }

  void blockConcat(WorkNode& node) {
    const auto isUnpadded = [&](TensorId id) { return graph_[id].shape[1] == graph_[twins_.at(id).id].shape[1]; };
    if (node.integerAttribute("axis", 0) == 1 && llvm::all_of(node.inputs, isUnpadded))
      blockInPlace(node, twins_.at(node.input(0)).lineage);
  }

  /// x * HardSigmoid(x), straight after a convolution.
  bool absorbHardSwish(WorkNode& node) {
    const TensorId x = node.input(0);
    WorkNode* mul = node.is("HardSigmoid") ? soleReader(graph_, &node, {"Mul"}) : nullptr;
    WorkNode* conv = graph_[twins_.at(x).id].producer;
    const Attribute* alpha = node.attribute("alpha");
    if (mul == nullptr || otherInput(*mul, node.output(0)) != x || twins_.at(x).uses != 2 || !conv->is("BlockedConv") ||
        (alpha != nullptr && std::abs(6 * alpha->real - 1) > 1e-5))
      return false;
    conv->op = "BlockedFusedConv";
    graph_.remove(node);
    dissolveInto(*mul, x);
    return true;
  }

  void blockActivation(WorkNode& node) {
    if (absorbHardSwish(node)) return;
    WorkNode* conv = node.isAny({"Gelu", "QuickGelu"}) ? nullptr : openConvOf(node.input(0));
    if (conv == nullptr) return blockInPlace(node, twins_.at(node.input(0)).lineage);
    conv->op = "BlockedFusedConv";
    dissolveInto(node, node.input(0));
  }

  WorkGraph& graph_;
  std::unordered_map<TensorId, BlockedImage> twins_;
  std::vector<TensorId> plainImages_;  ///< The keys of `twins_`, in order.
  std::unordered_map<TensorId, TensorId> reorderedInputs_;
};

}  // namespace

// Beside a device, the few convolutions that fall to the CPU hold no memory that counts.
bool blockChannels(WorkGraph& graph) { return !graph.options().cuda && ChannelBlocker(graph).run(); }

}  // namespace memplan::ort
