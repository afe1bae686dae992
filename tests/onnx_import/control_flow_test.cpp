#include <gmock/gmock.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "tests/support/test_model.h"

namespace memplan::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Model overK(const std::string& text) { return importText(text, {.dims = {"k=1..100"}}); }

bool accepts(const Model& model, int64_t k) {
  return llvm::all_of(model.graph.requirements,
                      [&](const Requirement& requirement) { return evaluate(requirement.condition, {k}) == 1; });
}

int64_t bytesAt(const Model& model, const std::string& tensor, int64_t k) {
  return evaluate(tensorNamed(model, tensor).bytes(), {k});
}

constexpr const char* kDoubledIf = R"(
  y = If(go) <then_branch = t () => (float a) { a = Concat<axis=0>(x, x) },
              else_branch = e () => (float b) { b = Relu(x) }> })";

TEST(If, ABranchThatTheShapeDecidesIsFollowed) {
  const Model model = overK(std::string(R"(g (float[k] x) => (float y) <int64 ten = {10}> {
    size = Size(x) go = Less(size, ten))") +
                            kDoubledIf);
  EXPECT_EQ(shapeText(model, "y"), "[2 * k if k <= 9 else k]");
}

TEST(If, BothBranchesCountUnlessAValueDecides) {
  const std::string text = std::string("g (float[k] x, bool go) => (float y) {") + kDoubledIf;
  EXPECT_EQ(shapeText(overK(text), "y"), "[<=2 * k]");
  const Model decided = importText(text, {.dims = {"k=1..100"}, .values = {"go=0"}});
  EXPECT_EQ(shapeText(decided, "y"), "[k]");
  EXPECT_EQ(decided.graph.main.nodes.back().blocks.size(), 1);
}

constexpr const char* kPairsIf = R"(
  y = If(go) <then_branch = t () => (float a) <int64[2] pairs = {-1, 2}> { a = Reshape(x, pairs) },
              else_branch = e () => (float b) <int64[2] column = {-1, 1}> { b = Reshape(x, column) }> })";

TEST(If, ABranchRejectsOnlyTheShapesThatReachIt) {
  const Model model = overK(std::string(R"(g (float[k] x) => (float y) <int64 ten = {10}> {
    size = Size(x) go = Less(size, ten))") +
                            kPairsIf);
  EXPECT_FALSE(accepts(model, 9));
  EXPECT_TRUE(accepts(model, 8));
  EXPECT_TRUE(accepts(model, 11));
}

TEST(If, ABranchThatTheDataChoosesRejectsNothing) {
  EXPECT_TRUE(accepts(overK(std::string("g (float[k] x, bool go) => (float y) {") + kPairsIf), 9));
}

TEST(If, BranchesMayDifferInRank) {
  const Model model = overK(R"(g (float[k, 3] x, bool go) => (float z) {
    y = If(go) <then_branch = t () => (float a) { a = ReduceSum<keepdims=0>(x) },
                else_branch = e () => (float b) { b = Relu(x) }>
    z = Neg(y) })");
  EXPECT_EQ(evaluate(model.graph.tensors[model.graph.main.outputs[0]].bytes(), {5}), 5 * 3 * 4);
}

TEST(Loop, ACarriedSizeGrowsWithTheTrips) {
  const Model model = overK(R"(g (float[k] x) => (float y, float all) {
    trips = Size(x)
    y, all = Loop(trips, , x) <body = b (int64 i, bool go, float kept) => (bool go, float more, float x) {
      more = Concat<axis=0>(kept, x) }> })");
  EXPECT_EQ(bytesAt(model, "y", 7), 7 * 8 * 4);
  EXPECT_EQ(shapeText(model, "all"), "[k, k]");
  EXPECT_GE(bytesAt(model, "more", 7), 7 * 8 * 4);
}

TEST(Loop, AWhileLoopThatCountsHasAnExactNumberOfTrips) {
  const Model model = overK(R"(g (float[k] x) => (int64 last, float all)
    <int64 endless = {9223372036854775807}, bool yes = {1}, int64 zero = {0}, int64 two = {2}> {
    size = Size(x)
    last, all = Loop(endless, yes, zero) <body = b (int64 i, bool go, int64 at) => (bool on, int64 next, float x) {
      next = Add(at, two)
      on = Less(next, size) }> })");
  EXPECT_EQ(shapeText(model, "all"), "[(k + 1) // 2, k]");
}

TEST(Loop, WhatItCollectsIsBoundedByEachTripsShare) {
  const Model model = overK(R"(g (float[k] x, bool[k] mask) => (float y) <int64 trips = {5}> {
    y = Loop(trips, , x) <body = b (int64 i, bool go, float kept) => (bool go, float more) {
      some = Compress(x, mask)
      more = Concat<axis=0>(kept, some) }> })");
  EXPECT_EQ(shapeText(model, "y"), "[<=6 * k]");
}

TEST(Loop, TripsThatTheDataDecidesNeedABound) {
  const std::string text =
      R"(g (float[k] x, bool again) => (float all) <bool yes = {1}, int64 endless = {9223372036854775807}> {
    all = Loop(endless, yes) <body = b (int64 i, bool go) => (bool on, float item) { on = Not(again) item = Relu(x) }> })";
  EXPECT_THAT([&] { tensorNamed(overK(text), "all").bytes(); }, ThrowsMessage<Undecided>(HasSubstr("--bound")));
  EXPECT_EQ(shapeText(importText(text, {.dims = {"k=1..100"}, .bounds = {"Loop(all)=30"}}), "all"), "[<=30, k]");
}

TEST(Scan, TheScannedAxisMovesToWhereTheOutputWantsIt) {
  const Model model = overK(R"(g (float[3] start, float[3, k] x) => (float total, float all) {
    total, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
      body = b (float sum, float item) => (float next, float copy) { next = Add(sum, item) copy = Relu(next) }> })");
  EXPECT_EQ(shapeText(model, "total"), "[3]");
  EXPECT_EQ(shapeText(model, "all"), "[k, 3]");
}

TEST(SequenceMap, ItemsOfDifferentShapesRejectNothingThatEachAccepts) {
  const Model model = overK(R"(g (float[k, 3] a, float[3, k] b, float[k, 3] c) => (float y) <int64[1] all = {-1}> {
    items = SequenceConstruct(a, b)
    flat = Reshape(c, all)
    sums = SequenceMap(items) <body = m (float item) => (float sum) { row = Reshape(item, all) sum = Add(row, flat) }>
    y = ConcatFromSequence<axis=0>(sums) })");
  EXPECT_TRUE(accepts(model, 2));
  EXPECT_GE(bytesAt(model, "y", 2), 12 * 4);
}

TEST(Sequence, ListedItemsKeepTheirOwnShapes) {
  const Model model = overK(R"(g (float[k, 2] a, float[5] b) => (float y) <int64 first = {0}, int64 last = {-1}> {
    one = SequenceConstruct(a)
    two = SequenceInsert(one, b, first)
    y = SequenceAt(two, last)
    rows = SplitToSequence<keepdims=0>(a)
    columns = ConcatFromSequence<axis=1, new_axis=1>(rows) })");
  EXPECT_EQ(shapeText(model, "y"), "[k, 2]");
  EXPECT_EQ(bytesAt(model, "two", 3), (6 + 5) * 4);
  EXPECT_EQ(shapeText(model, "columns"), "[2, k]");
}

TEST(LocalFunction, EachCallHasItsOwnAttributesAndTensors) {
  const Model model = overK(R"(<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[k, 3] x) => (float z) { y = local.Twice<along = 0>(x) z = local.Twice<along = 1>(y) }
    <domain: "local", opset_import: ["" : 17]>
    Twice <along> (a) => (b) { kept = Relu(a) b = Concat<axis: int = @along>(a, kept) })");
  EXPECT_EQ(shapeText(model, "z"), "[2 * k, 6]");
}

TEST(UnknownOperator, OneThatHoldsAModelIsNeverAssumed) {
  const auto import = [] {
    importText(R"(g (int32[1, 4] ids) => (int32[1, 9] y) {
      y = com.microsoft.BeamSearch(ids) <decoder = d (int32 a) => (int32 b) { b = Identity(a) }> })",
               {.trustDeclared = true});
  };
  EXPECT_THAT(import, ThrowsMessage<Undecided>(HasSubstr("export that model alone")));
}

TEST(DataDependent, AReshapeByTheDataHoldsNoMoreThanItsInput) {
  const Model model = overK(R"(g (float[k, 8] x, int64[3] target) => (float y) { y = Reshape(x, target) })");
  EXPECT_EQ(bytesAt(model, "y", 10), 10 * 8 * 4);
}

TEST(DataDependent, ABoundOnAnOutputsAxisLimitsTheSizeBehindIt) {
  const std::string text = R"(g (float[k] x, int64[1] frames) => (float[samples] wave) <int64[1] hop = {256}> {
    spectrum = ConstantOfShape(frames)
    upsampled = Tile(spectrum, hop)
    wave = Concat<axis=0>(upsampled, x) })";
  EXPECT_THAT([&] { tensorNamed(overK(text), "spectrum").bytes(); },
              ThrowsMessage<Undecided>(HasSubstr("--bound samples=N")));
  for (const char* bound : {"samples=2600", "wave[0]=2600"}) {
    const Model model = importText(text, {.dims = {"k=1..100"}, .bounds = {bound}});
    EXPECT_EQ(bytesAt(model, "spectrum", 40), 10 * 4);
    EXPECT_EQ(bytesAt(model, "spectrum", 41), 9 * 4);
  }
}

TEST(DataDependent, OneAxisDoesNotBoundAnotherFromTheSameTensor) {
  const std::string text = "g (int64[2] sides) => (float[rows, columns] y) { y = ConstantOfShape(sides) }";
  EXPECT_THROW(importText(text, {.bounds = {"rows=5"}}), BadInput);
  EXPECT_EQ(shapeText(importText(text, {.bounds = {"sides=5"}}), "y"), "[<=5, <=5]");
}

TEST(DataDependent, TheCountOfAMaskBoundsARange) {
  const Model model = overK(R"(g (bool[k] mask) => (int64 y) <int64 zero = {0}, int64 one = {1}> {
    counts = Cast<to=7>(mask)
    positions = CumSum(counts, zero)
    last = ReduceMax<keepdims=0>(positions)
    y = Range(zero, last, one) })");
  EXPECT_EQ(shapeText(model, "y"), "[<=k]");
}

TEST(DataDependent, TheLargestOfARangeIsExact) {
  const Model model = overK(R"(g (float[k] x) => (int64 y) <int64 zero = {0}, int64 one = {1}> {
    size = Size(x)
    positions = Range(zero, size, one)
    last = ReduceMax<keepdims=0>(positions)
    y = Range(zero, last, one) })");
  EXPECT_EQ(shapeText(model, "y"), "[k - 1]");
}

}  // namespace
}  // namespace memplan::test
