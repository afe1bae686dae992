#include <gmock/gmock.h>

#include "tests/support/test_model.h"

namespace memplan::test {
namespace {

using testing::StartsWith;

TEST(Elementwise, SizesMatchOrAreOne) {
  EXPECT_EQ(infer("Add", {"float[b,1,8]", "float[s,1]"}), "float32[b, s, 8]");
  EXPECT_EQ(infer("Less", {"float[n]", "float[4]"}, {.dims = {"n=1..9"}}), "bool[4] if n == 1 or n == 4");
  EXPECT_THAT(infer("Mul", {"float[3]", "float[4]"}), StartsWith("rejected"));
  EXPECT_EQ(infer("Where", {"bool[s]", "int32[b,1]", "int32{0}"}), "int32[b, s]");
  EXPECT_EQ(infer("Gelu", {"float[n]"}), "float32[n]");
}

TEST(Elementwise, OnlySomeTakeAnyNumberOfInputs) {
  EXPECT_EQ(infer("Sum", {"float[n]"}), "float32[n]");
  EXPECT_EQ(infer("Max", {"float[n]", "float[1]", "float[2,1]"}), "float32[2, n]");
  EXPECT_THAT(infer("Mul", {"float[n]"}), StartsWith("bad input"));
  EXPECT_THAT(infer("Add", {"float[n]", "float[n]", "float[n]"}), StartsWith("bad input"));
}

TEST(Layout, ReshapeCopiesZerosAndFillsMinusOne) {
  EXPECT_EQ(infer("Reshape", {"float[b,s,64]", "int64[4]{0,0,-1,8}"}), "float32[b, s, 8, 8]");
  EXPECT_EQ(infer("Reshape", {"float[n]", "int64[2]{-1,4}"}), "float32[n // 4, 4] if n % 4 == 0");
  EXPECT_EQ(infer("Reshape<allowzero=1>", {"float[3,0]", "int64[2]{0,7}"}), "float32[0, 7]");
  EXPECT_THAT(infer("Reshape", {"float[n]", "int64[2]{-1,-1}"}), StartsWith("rejected"));
}

TEST(Layout, AxesAreAnAttributeBeforeOpset13) {
  EXPECT_EQ(infer("Unsqueeze<axes=[0,-1]>", {"float[n]"}, {.opset = 11}), "float32[1, n, 1]");
  EXPECT_EQ(infer("Squeeze", {"float[1,n,1]", "int64[1]{-1}"}), "float32[1, n]");
  EXPECT_EQ(infer("Squeeze", {"float[1,n,1]"}), "float32[n]");
  EXPECT_THAT(infer("Unsqueeze", {"float[n]", "int64[1]"}), StartsWith("undecided"));
}

TEST(Layout, Rearrangements) {
  EXPECT_EQ(infer("Transpose<perm=[2,0,1]>", {"float[a,b,c]"}), "float32[c, a, b]");
  EXPECT_EQ(infer("Flatten", {"float[n,4,w]"}), "float32[n, 4 * w]");
  EXPECT_EQ(infer("Tile", {"float[n,2]", "int64[2]{3,1}"}), "float32[3 * n, 2]");
  EXPECT_EQ(infer("Expand", {"float[n,1]", "int64[3]{2,1,5}"}), "float32[2, n, 5]");
  EXPECT_EQ(infer("SpaceToDepth<blocksize=2>", {"float[1,3,h,4]"}), "float32[1, 12, h // 2, 2] if h % 2 == 0");
}

TEST(Slicing, EndsAreClampedToTheAxis) {
  EXPECT_EQ(infer("Slice", {"float[n]", "int64[1]{1}", "int64[1]{9223372036854775807}"}), "float32[n - 1]");
  EXPECT_EQ(infer("Slice", {"float[n]", "int64[1]{0}", "int64[1]{512}"}), "float32[min(n, 512)]");
  EXPECT_EQ(infer("Slice", {"float[n]", "int64[1]{-1}", "int64[1]{-9999}", "int64[1]{0}", "int64[1]{-2}"}),
            "float32[(n + 1) // 2]");
  EXPECT_EQ(infer("Slice", {"float[n]", "int64[1]", "int64[1]"}), "float32[<=n]");
}

TEST(Slicing, SplitIsUnevenOnlyWithNumOutputs) {
  EXPECT_EQ(infer("Split", {"float[n]"}, {.opset = 13, .outputs = 2}), "float32[n // 2] float32[n // 2] if n % 2 == 0");
  EXPECT_EQ(infer("Split<num_outputs=2>", {"float[7]"}, {.outputs = 2}), "float32[4] float32[3]");
}

TEST(Slicing, ConcatAndPadAddLengths) {
  EXPECT_EQ(infer("Concat<axis=1>", {"float[b,past,64]", "float[b,seq,64]"}), "float32[b, past + seq, 64]");
  EXPECT_EQ(infer("Concat<axis=0>", {"float[n,4]", "float[n]"}), "rejected: its inputs must have one rank");
  EXPECT_EQ(infer("Pad", {"float[h,w]", "int64[2]{3,-1}", "", "int64[1]{-1}"}), "float32[h, w + 2]");
}

TEST(Indexing, OnlyKnownIndicesLimitTheTable) {
  EXPECT_EQ(infer("Gather<axis=1>", {"float[2,n,8]", "int64[b,s]"}), "float32[2, b, s, 8]");
  EXPECT_EQ(infer("Gather", {"float[n]", "int64{-5}"}), "float32[] if n >= 5");
  EXPECT_EQ(infer("GatherND<batch_dims=1>", {"float[b,n,8]", "int64[b,k,1]"}), "float32[b, k, 8]");
  EXPECT_EQ(infer("OneHot<axis=0>", {"int64[n]", "float{5}", "float[2]"}), "float32[5, n]");
}

TEST(Reduction, NoAxesMeansAllOrNone) {
  EXPECT_EQ(infer("ReduceMean<axes=[-1], keepdims=0>", {"float[b,s]"}, {.opset = 17}), "float32[b]");
  EXPECT_EQ(infer("ReduceSum", {"float[b,s]"}), "float32[1, 1]");
  EXPECT_EQ(infer("ReduceSum<noop_with_empty_axes=1>", {"float[b,s]"}), "float32[b, s]");
  EXPECT_EQ(infer("TopK", {"float[b,n]", "int64[1]{300}"}, {.outputs = 2}),
            "float32[b, 300] int64[b, 300] if n >= 300");
}

TEST(Generator, RangeRoundsUp) {
  EXPECT_EQ(infer("Range", {"int64{10}", "int64{3}", "int64{-3}"}), "int64[3]");
  EXPECT_EQ(infer("Range", {"float{0}", "float{1}", "float{0.3}"}), "float32[4]");
  EXPECT_THAT(infer("Range", {"int64{0}", "int64{3}", "int64{0}"}), StartsWith("rejected"));
  EXPECT_EQ(infer("Shape<start=-2>", {"float[a,b,c]"}), "int64[2]");
}

TEST(Selection, TheDataDecidesASizeWithinABound) {
  EXPECT_EQ(infer("NonZero", {"float[h,w]"}), "int64[2, <=h * w]");
  EXPECT_EQ(infer("Compress<axis=0>", {"float[n,4]", "bool[n]"}), "float32[<=n, 4]");
  EXPECT_EQ(infer("Unique", {"int64[n]"}), "int64[<=n]");
  EXPECT_EQ(infer("NonMaxSuppression", {"float[1,n,4]", "float[1,80,n]", "int64[1]{100}"}),
            "int64[<=80 * min(n, 100), 3]");
  EXPECT_EQ(infer("TRT.EfficientNMS_TRT<max_output_boxes=100>", {"float[b,n,4]", "float[b,n,80]"}, {.outputs = 2}),
            "int32[b, 1] float32[b, 100, 4]");
}

TEST(Strings, TokensAreBoundedByTheSplitLimit) {
  EXPECT_EQ(infer("StringSplit<maxsplit=2>", {"string[n]"}, {.outputs = 2}), "string[n, <=3] int64[n]");
  EXPECT_EQ(infer("TfIdfVectorizer<ngram_indexes=[0,6,2]>", {"int64[b,n]"}), "float32[b, 7]");
}

}  // namespace
}  // namespace memplan::test
