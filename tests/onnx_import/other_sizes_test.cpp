#include <gmock/gmock.h>

#include "core/error.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

using test::importText;
using test::shapeText;
using testing::EndsWith;
using testing::HasSubstr;

std::string differencesOf(const std::string& offsetsName) {
  return "g (int64[" + offsetsName + R"(] offsets, int64[batch] x) => (int64 y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64[1] end = {4611686018427387904}> {
      ends = Slice(offsets, one, end) starts = Slice(offsets, zero, last) lengths = Sub(ends, starts) y = Add(lengths, x) })";
}

TEST(NamesOfOneRole, AreKeptApartWhereTheGraphSaysThatTheyDiffer) {
  for (const char* name : {"batch_plus_1", "batch_offsets"}) {
    const Model model = importText(differencesOf(name), {.batch = 8, .searchBatch = true});
    EXPECT_EQ(shapeText(model, "offsets"), "[batch + 1]") << name;
    EXPECT_THAT(model.graph.requirements, testing::IsEmpty()) << name;
  }
}

TEST(NamesOfOneRole, AreOneDimensionOtherwise) {
  const Model model = importText("g (float[batch_size, 4] a, float[x_batch, 4] b) => (float y) { y = Add(a, b) }",
                                 {.searchBatch = true});
  EXPECT_EQ(model.domain.dimensions.size(), 1);
  EXPECT_THAT(model.derived, testing::IsEmpty());
}

TEST(NamesOfOneRole, OneThatSpellsArithmeticNeedsItsOwnRange) {
  const auto load = [] {
    importText("g (float[batch, 4] a, float[batch_x_beams, 4] b) => (float y) { y = Concat<axis=0>(a, b) }");
  };
  EXPECT_THAT(load, testing::ThrowsMessage<BadInput>(HasSubstr("--dim batch_x_beams=")));
}

constexpr const char* kFixedHeads = R"(g (float[1, 4, 6, 6] x) => (float y)
  <int64[3] heads = {4, 6, 6}, int64[4] back = {1, 4, 6, -1}, int64[4] sizes = {1, 4, 12, 12}> {
    split = Reshape(x, heads) joined = Reshape(split, back) y = Resize(joined, , , sizes) })";

TEST(FixedExport, AnotherBatchReachesItsConstantShapes) {
  const Model model = importText(kFixedHeads, {.batch = 8});
  EXPECT_EQ(shapeText(model, "split"), "[32, 6, 6]");
  EXPECT_EQ(shapeText(model, "y"), "[8, 4, 12, 12]");
  EXPECT_EQ(model.bakedNode, "");
  EXPECT_EQ(shapeText(importText(kFixedHeads, {.dims = {"batch=1..8"}}), "y"), "[batch, 4, 12, 12]");
}

TEST(FixedExport, IsUndecidedWhereTheNewConstantsAreUnknown) {
  const auto isUndecided = testing::ThrowsMessage<Undecided>(HasSubstr("export the model again"));
  EXPECT_THAT([] { importText(kFixedHeads, {.dims = {"x[2]=7"}}); }, isUndecided);
  const auto withInnerBatch = [] {
    importText(R"(g (float[1, 20, 4] x) => (float y) <int64[2] to = {20, 4}> {
      t = Transpose<perm=[1, 0, 2]>(x) y = Reshape(t, to) })",
               {.batch = 8});
  };
  EXPECT_THAT(withInnerBatch, isUndecided);
}

TEST(RejectedSize, NamesTheNearestThatWork) {
  const auto rejectionAt = [](const std::string& height, const std::string& width) {
    const Model model = importText(R"(g (float[1, 3, height, width] x) => (float y) <float[4] by = {1, 1, 8, 8}> {
      p = MaxPool<kernel_shape=[8, 8], strides=[8, 8]>(x) u = Resize(p, , by) y = Concat<axis=1>(x, u) })",
                                   {.dims = {"height=" + height, "width=" + width}});
    return model.graph.requirements.back().what;
  };
  EXPECT_THAT(rejectionAt("300", "400"), EndsWith("nearest that work: height=296 and height=304"));
  EXPECT_THAT(rejectionAt("300", "401"), EndsWith("height=296,width=400 and height=304,width=408"));
}

TEST(SavedByOnnxRuntime, BlockedImagesHaveTheirShapes) {
  const Model model = importText(R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft.nchwc" : 1]>
    g (float[1, 20, 32, 32] x, float[48, 32, 3, 3] w) => (float y) {
      blocked = com.microsoft.nchwc.ReorderInput(x)
      c = com.microsoft.nchwc.Conv(blocked, w)
      p = com.microsoft.nchwc.MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(c)
      u = com.microsoft.nchwc.Upsample<scales=[1, 1, 3, 3]>(p)
      y = com.microsoft.nchwc.ReorderOutput<channels=40, channels_last=1>(u) })");
  EXPECT_EQ(shapeText(model, "blocked"), "[1, 32, 32, 32]");
  EXPECT_EQ(shapeText(model, "p"), "[1, 48, 15, 15]");
  EXPECT_EQ(shapeText(model, "y"), "[1, 45, 45, 40]");
}

}  // namespace
}  // namespace memplan
