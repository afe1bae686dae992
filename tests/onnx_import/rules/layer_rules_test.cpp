#include <gmock/gmock.h>

#include "tests/support/test_model.h"

namespace memplan::test {
namespace {

using testing::StartsWith;

TEST(Convolution, StridesAndPadsSetEachSide) {
  EXPECT_EQ(infer("Conv<strides=[2,2], pads=[3,3,3,3]>", {"float[n,3,h,w]", "float[64,3,7,7]"}),
            "float32[n, 64, (h + 1) // 2, (w + 1) // 2]");
  EXPECT_EQ(infer("Conv<auto_pad=\"SAME_UPPER\", strides=[3]>", {"float[1,2,w]", "float[4,2,5]"}),
            "float32[1, 4, (w + 2) // 3]");
  EXPECT_EQ(infer("com.microsoft.NhwcConv<pads=[1,1,1,1]>", {"float[n,h,w,3]", "float[8,3,3,3]"}),
            "float32[n, h, w, 8]");
}

TEST(Convolution, TheDilatedKernelMustFit) {
  EXPECT_EQ(infer("Conv<dilations=[2]>", {"float[1,1,w]", "float[1,1,3]"}), "float32[1, 1, w - 4] if w >= 5 if w >= 4");
}

TEST(Convolution, GroupsShareTheChannels) {
  EXPECT_EQ(infer("Conv<group=2>", {"float[1,4,w]", "float[6,2,1]"}), "float32[1, 6, w]");
  EXPECT_THAT(infer("Conv", {"float[1,4,w]", "float[6,2,1]"}), StartsWith("rejected: its input's channels"));
  EXPECT_THAT(infer("Conv<strides=[0]>", {"float[1,2,w]", "float[6,2,1]"}), StartsWith("bad input"));
}

TEST(Convolution, TransposedGrowsByTheStride) {
  EXPECT_EQ(infer("ConvTranspose<strides=[2], pads=[1,1], output_padding=[1]>", {"float[n,4,w]", "float[4,8,3]"}),
            "float32[n, 8, 2 * w]");
  EXPECT_EQ(infer("ConvTranspose<output_shape=[10]>", {"float[n,4,8]", "float[4,8,3]"}), "float32[n, 8, 10]");
}

TEST(Pooling, CeilModeKeepsAPartialWindowThatStartsInside) {
  EXPECT_EQ(infer("AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1>", {"float[1,1,w]"}),
            "float32[1, 1, (w + 1) // 2]");
  EXPECT_EQ(infer("MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>", {"float[1,1,5]"}, {.outputs = 2}),
            "float32[1, 1, 3] int64[1, 1, 3]");
}

TEST(Pooling, AWindowThatOverhangsByLessThanAStrideStillGivesOneOutput) {
  EXPECT_EQ(infer("MaxPool<kernel_shape=[3], strides=[2]>", {"float[1,1,2]"}), "float32[1, 1, 1]");
}

TEST(Pooling, GlobalPoolsAndRegions) {
  EXPECT_EQ(infer("GlobalAveragePool", {"float[n,8,h,w]"}), "float32[n, 8, 1, 1]");
  EXPECT_EQ(infer("RoiAlign<output_height=7, output_width=5>", {"float[1,8,h,w]", "float[k,4]", "int64[k]"}),
            "float32[k, 8, 7, 5]");
}

TEST(Resampling, ScalesRoundAsFloat32Does) {
  EXPECT_EQ(infer("Resize", {"float[n,10]", "", "float[2]{1,0.7}"}), "float32[n, 7]");
  EXPECT_EQ(infer("Resize", {"float[h,w]", "", "float[2]{2,0.5}"}), "float32[2 * h, w // 2]");
  EXPECT_EQ(infer("Resize", {"float[h]", "float[1]{2}"}, {.opset = 10}), "float32[2 * h]");
  EXPECT_EQ(infer("Upsample<scales=[3.0]>", {"float[h]"}, {.opset = 7}), "float32[3 * h]");
}

TEST(Resampling, SizesMayKeepTheAspectRatio) {
  EXPECT_EQ(infer("Resize<axes=[1,2], keep_aspect_ratio_policy=\"not_larger\">",
                  {"float[n,100,200]", "", "", "int64[2]{50,50}"}),
            "float32[n, 25, 50]");
  EXPECT_EQ(infer("GridSample", {"float[n,8,h,w]", "float[n,5,6,2]"}), "float32[n, 8, 5, 6]");
}

TEST(Matrix, StacksBroadcastAndVectorsLoseTheirAxis) {
  EXPECT_EQ(infer("MatMul", {"float[b,1,s,8]", "float[4,8,t]"}), "float32[b, 4, s, t]");
  EXPECT_EQ(infer("MatMul", {"float[s,8]", "float[8]"}), "float32[s]");
  EXPECT_EQ(infer("MatMul", {"float[2,k]", "float[8,3]"}), "float32[2, 3] if k == 8");
  EXPECT_EQ(infer("Gemm<transA=1, transB=1>", {"float[8,m]", "float[3,8]", "float[3]"}), "float32[m, 3]");
}

TEST(Matrix, FusedAndPackedProducts) {
  EXPECT_EQ(infer("com.microsoft.FusedMatMul<transB=1>", {"float[b,s,8]", "float[b,t,8]"}), "float32[b, s, t]");
  EXPECT_EQ(infer("com.microsoft.MatMulNBits<K=32, N=5>", {"float16[b,32]", "uint8[5,2,8]", "float16[10]"}),
            "float16[b, 5]");
  EXPECT_EQ(infer("MatMulInteger", {"uint8[s,8]", "int8[8,3]"}), "int32[s, 3]");
}

TEST(Einsum, ExplicitAndImplicitResults) {
  EXPECT_EQ(infer("Einsum<equation=\"bqd, bkd -> bqk\">", {"float[b,q,8]", "float[b,k,8]"}), "float32[b, q, k]");
  EXPECT_EQ(infer("Einsum<equation=\"...ji\">", {"float[b,3,q]"}), "float32[b, q, 3]");
  EXPECT_THAT(infer("Einsum<equation=\"ij->k\">", {"float[2,3]"}), StartsWith("bad input"));
}

TEST(Normalization, StatisticsHaveOneValueForEachSlice) {
  EXPECT_EQ(infer("LayerNormalization", {"float16[b,s,8]", "float16[8]"}, {.outputs = 2}),
            "float16[b, s, 8] float32[b, s, 1]");
  EXPECT_THAT(infer("InstanceNormalization", {"float[b,3,s]", "float[4]", "float[4]"}), StartsWith("rejected"));
}

TEST(Normalization, AFusedEmbeddingKeepsItsPositionLimit) {
  EXPECT_EQ(infer("com.microsoft.EmbedLayerNormalization",
                  {"int32[b,s]", "", "float[99,8]", "float[512,8]", "", "float[8]", "float[8]"}),
            "float32[b, s, 8] if s <= 512");
}

TEST(Recurrent, BothLayoutsAndDirections) {
  EXPECT_EQ(
      infer("LSTM<direction=\"bidirectional\">", {"float[t,b,4]", "float[2,32,4]", "float[2,32,8]"}, {.outputs = 3}),
      "float32[t, 2, b, 8] float32[2, b, 8] float32[2, b, 8]");
  EXPECT_EQ(infer("GRU<layout=1>", {"float[b,t,4]", "float[1,24,4]", "float[1,24,8]"}, {.outputs = 2}),
            "float32[b, t, 1, 8] float32[b, 1, 8]");
}

TEST(Attention, TheCacheGrowsByTheNewTokens) {
  EXPECT_EQ(infer("Attention<q_num_heads=4, kv_num_heads=2>",
                  {"float[b,s,32]", "float[b,s,16]", "float[b,s,16]", "", "float[b,2,p,8]", "float[b,2,p,8]"},
                  {.opset = 23, .outputs = 2}),
            "float32[b, s, 32] float32[b, 2, s + p, 8]");
  EXPECT_EQ(infer("com.microsoft.Attention<num_heads=2>",
                  {"float[b,s,8]", "float[8,24]", "float[24]", "", "float[2,b,2,p,4]"}, {.outputs = 2}),
            "float32[b, s, 8] float32[2, b, 2, s + p, 4]");
  EXPECT_EQ(infer("com.microsoft.MultiHeadAttention<num_heads=2>", {"float[b,s,2,3,4]"}), "float32[b, s, 8]");
}

TEST(Attention, AGroupedCacheIsBoundedWhereItsTotalIsAnInput) {
  EXPECT_EQ(
      infer("com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>",
            {"float[b,s,64]", "", "", "float[b,2,p,8]", "float[b,2,p,8]", "int32[b]", "int32[1]"}, {.outputs = 2}),
      "float32[b, s, 32] float32[b, 2, <=s + p, 8]");
}

TEST(Position, TheRotaryCacheLimitsTheSequence) {
  EXPECT_EQ(infer("com.microsoft.RotaryEmbedding", {"float[b,s,8]", "int64[b,s]", "float[128,2]", "float[128,2]"}),
            "float32[b, s, 8] if s <= 128");
}

TEST(Fused, AGateHalvesTheLastAxis) {
  EXPECT_EQ(infer("com.microsoft.BiasSplitGelu", {"float[b,s,16]", "float[16]"}), "float32[b, s, 8]");
  EXPECT_THAT(infer("com.microsoft.BiasGelu", {"float[b,16]", "float[8]"}), StartsWith("rejected"));
}

TEST(Quantization, TheZeroPointOrTheAttributeGivesTheType) {
  EXPECT_EQ(infer("QuantizeLinear", {"float[n]", "float{1}", "int8{0}"}), "int8[n]");
  EXPECT_EQ(infer("QuantizeLinear<output_dtype=22>", {"float[n]", "float{1}"}), "int4[n]");
  EXPECT_EQ(infer("DequantizeLinear", {"int8[n,4]", "float16[4]"}), "float16[n, 4]");
  EXPECT_EQ(infer("DynamicQuantizeLinear", {"float[n]"}, {.outputs = 3}), "uint8[n] float32[] uint8[]");
}

TEST(Signal, AFrameMustFitInTheSignal) {
  EXPECT_EQ(infer("STFT", {"float[b,n,1]", "int64{160}", "float[400]"}),
            "float32[b, (n + 80) // 160 - 2, 201, 2] if n >= 400 if (n + 80) // 160 >= 2");
  EXPECT_EQ(infer("DFT<onesided=1>", {"float[b,n,1]"}), "float32[b, n // 2 + 1, 2]");
}

TEST(Loss, OnlyAnUnreducedLossHasTheLabelsShape) {
  EXPECT_EQ(infer("SoftmaxCrossEntropyLoss<reduction=\"none\">", {"float[b,9,s]", "int64[b,s]"}), "float32[b, s]");
  EXPECT_EQ(infer("NegativeLogLikelihoodLoss", {"float[b,9]", "int64[b]"}), "float32[]");
}

TEST(ClassicalMl, OneLabelAndOneRowOfScoresForEachSample) {
  EXPECT_EQ(infer("ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s=[0,1,2]>", {"float[n,4]"}, {.outputs = 2}),
            "int64[n] float32[n, 3]");
  EXPECT_EQ(infer("ai.onnx.ml.OneHotEncoder<cats_int64s=[1,2]>", {"int64[n]"}), "float32[n, 2]");
}

TEST(Legacy, CropTakesBordersOrASize) {
  EXPECT_EQ(infer("Crop<border=[1,0,0,2]>", {"float[n,3,h,w]"}), "float32[n, 3, h - 2, w - 1]");
  EXPECT_EQ(infer("Crop<border=[0,0,0,0], scale=[2,1]>", {"float[n,3,h,w]"}), "float32[n, 3, 2, 1]");
  EXPECT_EQ(infer("com.microsoft.BitmaskDropout", {"float[33]"}, {.outputs = 2}), "float32[33] uint32[2]");
}

}  // namespace
}  // namespace memplan::test
