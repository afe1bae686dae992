#include "cost_models/ort/graph/passes/passes.h"
#include "cost_models/ort/graph/placement.h"
#include "cost_models/ort/graph/weak_inference.h"

namespace memplan::ort {
namespace {

struct Pass {
  std::string_view runtimeName;
  bool (*run)(WorkGraph&);
  bool firstRoundOnly = false;
  int sinceVersion = 0;
  int sinceOpset = 0;
};

/// Visits the nodes that exist when it starts, in order.
template <bool (*Rewrite)(WorkGraph&, WorkNode&)>
bool atEachNode(WorkGraph& graph) {
  bool changed = false;
  for (WorkNode* node : std::vector(graph.order())) changed |= !node->removed && Rewrite(graph, *node);
  return changed;
}

constexpr Pass kBeforeOptimizing[] = {
    {"InlineFunctionsAOT", atEachNode<expandFunction>},
    {"EnsureUniqueDQForNodeUnit", atEachNode<duplicateDequantize>},
};

constexpr Pass kBasicPasses[] = {
    {"Level1_RuleBasedTransformer", atEachNode<applyLocalRules>},
    {"DoubleQDQPairsRemover", atEachNode<dropSecondRoundTrip>},
    {.runtimeName = "ConstantSharing", .run = shareConstants, .firstRoundOnly = true},
    {"CommonSubexpressionElimination", mergeEqualNodes},
    {"ConstantFolding", atEachNode<foldConstants>},
    {"MatMulAddFusion", atEachNode<fuseMatMulAddOutsideAttention>},
    {"ReshapeFusion", atEachNode<fuseReshape>},
    {.runtimeName = "SliceConcatToSpaceToDepthFusion", .run = atEachNode<fuseSpaceToDepth>, .sinceVersion = 25},
    {.runtimeName = "GeluFusionL1", .run = atEachNode<fuseGelu>, .sinceOpset = 20},
    {.runtimeName = "LayerNormFusionL1", .run = atEachNode<fuseLayerNorm>, .sinceOpset = 17},
    {"QDQPropagationTransformer", propagateQuantization},
    {"EnsureUniqueDQForNodeUnit", atEachNode<duplicateDequantize>},
    {.runtimeName = "TransposeOptimizer", .run = pushTransposes, .firstRoundOnly = true, .sinceOpset = 7},
};

constexpr Pass kExtendedPasses[] = {
    {"GemmTransposeFusion", atEachNode<fuseGemmTranspose>},
    {.runtimeName = "TransposeOptimizer", .run = pushTransposesOnCpu, .firstRoundOnly = true, .sinceOpset = 7},
    {"GemmActivationFusion, ConvActivationFusion", atEachNode<fuseCpuActivation>},
    {"GeluFusionL2", atEachNode<fuseGelu>},
    {"LayerNormFusionL2", atEachNode<fuseLayerNorm>},
    {"SimplifiedLayerNormFusion", atEachNode<fuseRmsNorm>},
    {.runtimeName = "GatherSliceToSplitFusion", .run = fuseSlicesToSplit, .sinceOpset = 13},
    {"GatherToSliceFusion", atEachNode<fuseRangeGather>},
    {.runtimeName = "MatmulTransposeFusion", .run = atEachNode<fuseMatMulTranspose>, .sinceOpset = 9},
    {"BiasGeluFusion", atEachNode<fuseBiasGelu>},
    {.runtimeName = "MatMulAddFusion", .run = atEachNode<fuseMatMulAdd>, .sinceVersion = 23},
    {"SkipLayerNormFusion", atEachNode<fuseSkipLayerNorm>},
    {.runtimeName = "BiasSkipLayerNormFusion", .run = atEachNode<fuseSkipLayerNormBias>, .sinceVersion = 25},
    {"FastGeluFusion", atEachNode<fuseFastGelu>},
    {"QuickGeluFusion", atEachNode<fuseQuickGelu>},
    {.runtimeName = "SwiGluFusion", .run = atEachNode<fuseSwiGlu>, .sinceVersion = 32},
    {"BiasSoftmaxFusion", atEachNode<fuseBiasSoftmax>},
    {.runtimeName = "MatMulScaleFusion", .run = atEachNode<fuseMatMulScale>, .sinceOpset = 9},
    {"MatMulNBitsFusion", atEachNode<fuseMatMulNBitsBias>},
};

constexpr Pass kLayoutPasses[] = {
    {.runtimeName = "NchwcTransformer", .run = blockChannels, .firstRoundOnly = true},
    {"ConvAddActivationFusion", atEachNode<fuseCpuConvAdd>},
};

void runUntilSettled(WorkGraph& graph, llvm::ArrayRef<Pass> passes) {
  constexpr int kMostRounds = 10;
  bool changed = true;
  for (int round = 0; changed && round < kMostRounds; ++round) {
    changed = false;
    for (const Pass& pass : passes) {
      const bool applies = (round == 0 || !pass.firstRoundOnly) && graph.opset() >= pass.sinceOpset &&
                           graph.options().minorVersion >= pass.sinceVersion;
      if (!applies || !pass.run(graph)) continue;
      changed = true;
      inferWeakShapes(graph);
    }
  }
}

void fuseForProviders(WorkGraph& graph) {
  if (graph.options().optimizationLevel >= 2) runUntilSettled(graph, kExtendedPasses);
  if (graph.options().optimizationLevel >= 3) runUntilSettled(graph, kLayoutPasses);
}

}  // namespace

void optimize(WorkGraph& graph) {
  const int level = graph.options().optimizationLevel;
  inferWeakShapes(graph);
  runUntilSettled(graph, kBeforeOptimizing);
  if (level >= 1) runUntilSettled(graph, kBasicPasses);
  assignProviders(graph);
  if (graph.options().prefersChannelsLast) {
    moveChannelsLast(graph);
    inferWeakShapes(graph);
  }
  fuseForProviders(graph);
  // Nodes that now compute in float32 get a second chance to fuse.
  if (widenHalvesOnCpu(graph) && level > 3) fuseForProviders(graph);
  shortenCastChains(graph);
  inferWeakShapes(graph);
  if (graph.options().cuda) insertCopies(graph);
}

}  // namespace memplan::ort
