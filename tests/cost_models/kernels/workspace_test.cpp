#include "cost_models/kernels/workspace.h"

#include <gmock/gmock.h>

#include "core/byte_size.h"
#include "cost_models/kernels/convolution_call.h"
#include "cost_models/kernels/cudnn_nodes.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::Le;

constexpr CudnnHeuristic kB = CudnnHeuristic::B;

/// Of stride 1, padded to keep its size.
Convolution imageConvolution(DataType type, const Dims& input, int64_t outputs, int64_t side) {
  return {type, input, {outputs, input[1], side, side}, {input[0], outputs, input[2], input[3]}};
}

int64_t envelopeOf(const CudnnLayer& layer, const WorkspaceTarget& target, CudnnPass pass = CudnnPass::Forward) {
  return mostWorkspaceBytes(layer, pass, target).constant().value();
}

// The figure is from a real card: github.com/AiuniAI/Unique3D, issue 55.
TEST(ConvolutionEnvelope, IsCloseAboveAPublicReport) {
  const Convolution layer = imageConvolution(DataType::Float32, {1, 64, 2048, 2048}, 64, 3);
  constexpr int64_t kReported = 2'147'631'360;
  EXPECT_THAT(envelopeOf(layer, {.capabilities = {90}, .heuristic = kB}),
              AllOf(Ge(kReported), Le(kReported * 11 / 10)));
  EXPECT_GE(envelopeOf(layer, {}), kReported);
}

// The figures are cuDNN's own, from its deviceless mode.
TEST(ConvolutionEnvelope, CoversEnginesThatSplitTheirSums) {
  EXPECT_GE(envelopeOf(imageConvolution(DataType::Float32, {54, 1024, 172, 108}, 256, 1), {.capabilities = {89}}),
            5878 * kMiB);
  EXPECT_GE(envelopeOf(imageConvolution(DataType::Float16, {10, 1024, 162, 104}, 256, 1), {.capabilities = {86}}),
            575 * kMiB);
  const Convolution audio{DataType::Float16, {26, 1, 362718}, {512, 1, 10}, {26, 512, 72542}, 1, 5};
  EXPECT_GE(envelopeOf(audio, {.capabilities = {80}, .heuristic = kB}), 5672 * kMiB);
}

TEST(ConvolutionEnvelope, IsSmallWhereCudnnCopiesNothing) {
  constexpr int64_t kInputBytes = 16 * 256 * 256 * 256 * int64_t{4};
  const Dims image{16, 256, 256, 256};
  EXPECT_LT(envelopeOf(imageConvolution(DataType::Float32, image, 64, 1), {.capabilities = {75}}), kInputBytes / 10);
  const Convolution depthwise{DataType::Float32, image, {256, 1, 3, 3}, image, 256};
  EXPECT_LT(envelopeOf(depthwise, {.capabilities = {75}}), kInputBytes / 10);
  const Convolution dense = imageConvolution(DataType::Float32, image, 256, 3);
  EXPECT_GT(envelopeOf(dense, {.capabilities = {80}}), 2 * kInputBytes);
  EXPECT_LT(envelopeOf(dense, {.capabilities = {80}, .tf32 = false}), kInputBytes / 2);
  EXPECT_EQ(envelopeOf(dense, {.counted = false}), 0);
}

TEST(ConvolutionEnvelope, TakesTheWorstOfWhatIsLeftOpen) {
  for (const DataType type : {DataType::Float32, DataType::Float16, DataType::Float64}) {
    for (const CudnnPass pass : {CudnnPass::Forward, CudnnPass::BackwardData, CudnnPass::BackwardWeights}) {
      const Convolution layer = imageConvolution(type, {32, 128, 200, 200}, 256, 3);
      const auto on = [&](std::vector<int> cards, CudnnHeuristic heuristic = CudnnHeuristic::Either) {
        return envelopeOf(layer, {.capabilities = std::move(cards), .heuristic = heuristic}, pass);
      };
      for (const int card : {75, 80, 86, 89, 90, 120}) {
        EXPECT_GE(on({}), on({card}));
        EXPECT_GE(on({card}), std::max(on({card}, CudnnHeuristic::A), on({card}, kB)));
      }
      EXPECT_EQ(on({61}), on({75, 80, 86, 89, 90, 100, 120}));
      EXPECT_EQ(on({75, 130}), on({61}));
    }
  }
}

TEST(ConvolutionCall, PadsChannelsAsTheEnginesDo) {
  const ConvolutionCall stem =
      callOf(imageConvolution(DataType::Float16, {2, 3, 10, 10}, 20, 3), CudnnPass::Forward, {});
  EXPECT_EQ(stem.input, 200 * 8 * 2);
  EXPECT_EQ(stem.output, 200 * 24 * 2);
  EXPECT_EQ(stem.filter, 9 * 8 * 24 * 2);
  EXPECT_EQ(stem.partialSums, 200 * 64 * 4);

  const Convolution grouped{DataType::Float32, {1, 192, 10, 10}, {96, 24, 3, 3}, {1, 96, 10, 10}, 8};
  EXPECT_EQ(callOf(grouped, CudnnPass::Forward, {}).input, 100 * 8 * 32 * 4);
  EXPECT_EQ(callOf(grouped, CudnnPass::Forward, {}).output, 100 * 8 * 32 * 4);
}

TEST(ConvolutionCall, ATransposedOneIsThePlainOneRunBackward) {
  const Convolution plain{DataType::Float16, {8, 64, 512, 512}, {128, 64, 2, 2}, {8, 128, 256, 256}, 1, 2};
  Convolution transposed = plain;
  std::swap(transposed.input, transposed.output);
  transposed.transposed = true;
  EXPECT_EQ(envelopeOf(transposed, {}), envelopeOf(plain, {}, CudnnPass::BackwardData));
  EXPECT_EQ(envelopeOf(transposed, {}, CudnnPass::BackwardData), envelopeOf(plain, {}));
  EXPECT_EQ(callOf(transposed, CudnnPass::Forward, {}).partialSums, 8 * 64 * 512 * 512 * 4);
}

// The figures are from cuDNN 8.9.
TEST(RecurrentWorkspace, CoversInferenceAndTraining) {
  Recurrence lstm{.gates = 4, .steps = 1000, .batch = 64, .inputSize = 256, .hiddenSize = 512};
  EXPECT_GE(envelopeOf(lstm, {}), 346'817'280);
  lstm.trains = true;
  EXPECT_THAT(envelopeOf(lstm, {}), AllOf(Ge(671'482'624), Le(2 * 671'482'624)));
  EXPECT_GE(envelopeOf(Recurrence{DataType::Float32, 4, 1, 1, 2048, 2048, 1, 4}, {}), 570'802'192);
}

bool padsUnevenly(const std::string& attributes) {
  const Model model =
      test::importText("g (float[1,8,n,n] x, float[8,8,3,3] w) => (float y) { y = Conv<" + attributes + ">(x, w) }",
                       {.dims = {"n=8..64"}});
  const auto shapeOf = [&](TensorId id) { return model.graph.tensors[id].shape; };
  return std::get<Convolution>(*cudnnLayerOf(model.graph.main.nodes[0], DataType::Float32, shapeOf)).mayPadUnevenly;
}

TEST(CudnnNodes, TellUnevenPadding) {
  EXPECT_FALSE(padsUnevenly("pads=[1,1,1,1], strides=[2,2]"));
  EXPECT_FALSE(padsUnevenly("dilations=[2,2]"));
  EXPECT_FALSE(padsUnevenly(R"(auto_pad="SAME_UPPER")"));
  EXPECT_TRUE(padsUnevenly("pads=[0,0,1,1], strides=[2,2]"));
  EXPECT_TRUE(padsUnevenly(R"(auto_pad="SAME_UPPER", strides=[2,2])"));
}

}  // namespace
}  // namespace memplan
