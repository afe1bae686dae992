#include "cost_models/ort/graph/kernel_limits.h"

#include <fmt/core.h>

#include "core/text.h"
#include "cost_models/op_table.h"
#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {
namespace {

/// The second and third axes of a CUDA grid.
constexpr int64_t kMostGridRows = 65535;

/// Views, copies and reads of a shape launch no kernel.
bool touchesElements(const WorkNode& node) {
  return !aliasesInput(node) && !writesToHost(node) && !node.is("MemcpyFromHost") && !node.hasSubgraphs();
}

/// The inputs that a kernel is known, from its source, to address with 64 bits.
bool addressesWidely(const KernelCall& call, size_t slot) {
  if (call.node.isAny({"MoE", "QMoE"})) return call.in(slot).isWeight();
  return call.node.is("Gather") && slot == 0 && call.graph.options().minorVersion >= 30;
}

void limitElements(const KernelCall& call, Expr guard, LimitList& limits) {
  if (!touchesElements(call.node)) return;
  for (size_t slot = 0; slot < call.node.outputs.size(); ++slot)
    limits.requireCountable(guard, call.out(slot), call.out(slot).name, call.node);
  for (size_t slot = 0; slot < call.node.inputs.size(); ++slot) {
    if (!addressesWidely(call, slot)) limits.requireCountable(guard, call.in(slot), call.in(slot).name, call.node);
  }
}

void limitGrid(const KernelCall& call, Expr guard, LimitList& limits) {
  static const OpTable<bool> kOneRowForEachSample{
      {"Attention DecoderAttention DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention EmbedLayerNormalization "
       "GatedRelativePositionBias GroupNorm GroupQueryAttention MRotaryEmbedding MultiHeadAttention QAttention "
       "RotaryEmbedding SkipGroupNorm",
       true}};
  if (!call.node.isBuiltIn() || !kOneRowForEachSample.find(call.node.op)) return;
  // DecoderAttention has the sequence first.
  const Expr batch = sizeOf(call.in(0), call.node.is("DecoderAttention") ? 1 : 0);
  limits.require(guard, lessEqual(batch, kMostGridRows), call.node,
                 fmt::format("tensor {} has a batch above {}, which is the most that the kernel's grid holds",
                             quote(call.in(0).name), withCommas(kMostGridRows)));
}

void limitCard(const KernelCall& call, Expr guard, LimitList& limits) {
  const OrtProgramOptions& options = call.graph.options();
  if (call.node.isAny({"MoE", "QMoE"}) && options.minorVersion >= 30 && options.capability > 0 &&
      options.capability < 80)
    limits.require(guard, 0, call.node, "its kernel needs a card of compute capability 8.0 or later");
}

/// Both providers check these.
void limitGroupQueryAttention(const KernelCall& call, Expr guard, LimitList& limits) {
  constexpr size_t kTotalLength = 6;
  constexpr size_t kCosines = 7;
  const auto require = [&](Expr condition, std::string what) {
    limits.require(guard, condition, call.node, std::move(what));
  };
  const int64_t heads = call.node.integerAttribute("num_heads", 1);
  require(equal(floorMod(heads, call.node.integerAttribute("kv_num_heads", 1)), 0),
          "its num_heads must be a multiple of its kv_num_heads");
  const int64_t unit = call.has(kCosines) ? 16 : 8;
  require(equal(floorMod(floorDiv(sizeOf(call.out(), 2), heads), unit), 0),
          fmt::format("its head size must be a multiple of {}", unit));

  const std::optional<Dims>& total = call.in(kTotalLength).elements;
  if (!total || total->size() != 1 || call.in(0).rank() != 3) return;
  const Expr batch = call.in(0).shape[0];
  const Expr newTokens = call.in(0).shape[1];
  require(logicalOr(lessEqual(batch, 1), logicalOr(lessEqual(newTokens, 1), equal(newTokens, total->front()))),
          "it takes several new tokens after a past only at batch 1; plan the prompt, with no past, apart from the "
          "steps of one token");
}

void limitAttributes(const WorkNode& node, Expr guard, LimitList& limits) {
  if (node.isAny({"GRU", "LSTM", "RNN"}) && node.integerAttribute("layout", 0) != 0)
    limits.require(guard, 0, node, "its kernel takes no layout but 0; export it with the sequence first");
  if (node.is("BatchNormalization") && !node.onCpu && node.integerAttribute("training_mode", 0) != 0)
    limits.require(guard, 0, node,
                   "its CUDA kernel has no training mode; export in evaluation mode, and fold constants");
}

/// What a careless conversion to 16 bits leaves.
void limitMixedFloats(const Graph& graph, const Node& node, LimitList& limits) {
  static const OpTable<int> kOneTypeFromOpset{
      {"Add Concat Conv ConvTranspose Div Einsum Equal Gemm Greater GreaterOrEqual InstanceNormalization Less "
       "LessOrEqual MatMul Max Mean Min Mul PRelu Sub Sum Where",
       1},
      {"LayerNormalization", 17}};
  const int since = node.domain.empty() ? kOneTypeFromOpset.find(node.op) : 0;
  if (since == 0 || node.opset < since) return;
  const Tensor* half = nullptr;
  const Tensor* single = nullptr;
  for (const TensorId id : node.inputs) {
    if (id == kNoTensor) continue;
    const Tensor& tensor = graph.tensors[id];
    if (isHalf(tensor.type)) half = &tensor;
    // --precision leaves the floats that steer shapes as they are, where a converter would add a cast.
    if (tensor.type == DataType::Float32 && !tensor.elements) single = &tensor;
  }
  if (half == nullptr || single == nullptr) return;
  limits.require(1, 0, node,
                 fmt::format("its input {} is float32 and {} is {}, so the model does not load; convert it again",
                             quote(single->name), quote(half->name), nameOf(half->type)));
}

}  // namespace

bool isTensorRtPlugin(const Node& node) {
  return node.domain == "TRT" || node.domain == "trt.plugins" || node.op.ends_with("_TRT") ||
         node.attribute("plugin_version") != nullptr || node.attribute("plugin_namespace") != nullptr;
}

void addLoadingLimits(const Graph& source, LimitList& limits) {
  forEachBlock(source.main, [&](const Block& block) {
    for (const Node& node : block.nodes) {
      if (isTensorRtPlugin(node))
        limits.require(1, 0, node, "it is a plugin, which needs TensorRT to load; plan it with --runtime tensorrt");
      limitMixedFloats(source, node, limits);
    }
  });
}

void addKernelLimits(WorkGraph& graph, Expr guard, LimitList& limits) {
  for (const WorkNode* node : graph.order()) {
    const KernelCall call{graph, *node};
    if (node->is("GroupQueryAttention")) limitGroupQueryAttention(call, guard, limits);
    limitAttributes(*node, guard, limits);
    if (node->onCpu) continue;
    limitElements(call, guard, limits);
    limitGrid(call, guard, limits);
    limitCard(call, guard, limits);
  }
}

}  // namespace memplan::ort
