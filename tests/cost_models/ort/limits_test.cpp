#include <gmock/gmock.h>

#include "core/error.h"
#include "core/expr_printer.h"
#include "cost_models/ort/graph/build_program.h"
#include "cost_models/tensorrt/engine_limits.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const OrtProgramOptions kOnCpu = {.cuda = false};

Model withOpenBatch(const std::string& text, std::vector<std::string> dims = {}, int opset = 17) {
  return test::importText(text, {.dims = std::move(dims), .searchBatch = true}, opset);
}

/// Each as "CONDITION: OP: WHAT".
std::vector<std::string> spell(llvm::ArrayRef<Requirement> limits) {
  std::vector<std::string> lines;
  for (const Requirement& limit : limits)
    lines.push_back(toString(limit.condition) + ": " + limit.op + ": " + limit.what);
  return lines;
}

std::vector<std::string> ortLimits(const Model& model, const OrtProgramOptions& options = {}) {
  return spell(buildOrtProgram(model.graph, options).program.limits);
}

int64_t peakAtBatch(const Model& model, int64_t batch, const OrtProgramOptions& options) {
  const OrtProgram built = buildOrtProgram(model.graph, options);
  return ProgramSizer(built.program).at({batch}).peakLiveBytes;
}

constexpr const char* kUpsampling = R"(g (float[batch, 64, 500, 500] x) => (float y) <float[4] by = {1, 1, 2, 2}> {
  e = Exp(x) large = Resize(e, , by) y = Neg(large) })";

TEST(ElementLimit, OnlyTheLargestOfTensorsThatGrowAlikeIsNamed) {
  const Model model = withOpenBatch(kUpsampling);
  const auto stopsAt33 = ElementsAre(HasSubstr("batch <= 33: Resize: tensor 'large' has 2^31 elements"));
  EXPECT_THAT(ortLimits(model), stopsAt33);
  EXPECT_THAT(spell(engineLimits(model.graph)), stopsAt33);
  EXPECT_THAT(ortLimits(model, kOnCpu), IsEmpty());
}

TEST(Refusals, FloatsOfTwoWidthsDoNotLoad) {
  const auto limitsOf = [](const std::string& second) {
    return ortLimits(test::importText(
        "g (float[2, 8] x, float16[2, 8] h) => (float y) { c = Cast<to=1>(h) y = Add(x, " + second + ") }", {}, 17));
  };
  EXPECT_THAT(limitsOf("h"), ElementsAre(HasSubstr("Add: its input 'x' is float32 and 'h' is float16")));
  EXPECT_THAT(limitsOf("c"), IsEmpty());
}

TEST(Refusals, OnlyTheCpuNormalisesABatchInTrainingMode) {
  const Model model = test::importText(
      "g (float[2, 8, 4] x, float[8] s) => (float y) { y, m, v = BatchNormalization<training_mode=1>(x, s, s, s, s) }",
      {}, 17);
  EXPECT_THAT(ortLimits(model), ElementsAre(HasSubstr("no training mode")));
  EXPECT_THAT(ortLimits(model, kOnCpu), IsEmpty());
}

TEST(Refusals, NoRecurrentLayerTakesTheBatchFirst) {
  const Model model = test::importText(
      "g (float[2, 5, 8] x, float[1, 8, 8] w) => (float y) { y = RNN<hidden_size=8, layout=1>(x, w, w) }", {}, 17);
  EXPECT_THAT(ortLimits(model), ElementsAre(HasSubstr("no layout but 0")));
  EXPECT_THAT(ortLimits(model, kOnCpu), ElementsAre(HasSubstr("no layout but 0")));
}

TEST(ElementLimit, IsDroppedWhereItAlwaysHolds) {
  EXPECT_THAT(ortLimits(withOpenBatch(kUpsampling, {"batch=1..33"})), IsEmpty());
}

TEST(ElementLimit, SparesViewsAndTheHost) {
  EXPECT_THAT(
      ortLimits(withOpenBatch("g (float[batch, 100000] x) => (int64 y) { f = Flatten<axis=0>(x) y = Shape(f) }")),
      IsEmpty());
  EXPECT_THAT(ortLimits(withOpenBatch("g (float[batch, 100000] x) => (float y) { y = Acos(x) }")), IsEmpty());
}

TEST(ElementLimit, GatherReadsAnyTableFromVersion30) {
  const Model model =
      test::importText("g (float[262144, 8960] table, int64[4] ids) => (float y) { y = Gather(table, ids) }");
  EXPECT_THAT(ortLimits(model), IsEmpty());
  EXPECT_THAT(ortLimits(model, {.minorVersion = 22}), ElementsAre(HasSubstr("0: Gather: tensor 'table'")));
}

TEST(ElementLimit, BertStopsAtItsAttentionScores) {
  const Model bert = test::importZoo("bert", {.dims = {"seq=512"}, .searchBatch = true});
  EXPECT_THAT(ortLimits(bert), ElementsAre(HasSubstr("batch <= 682: ")));
}

Model groupedAttention(int headSize, const std::string& newTokens, int total) {
  const std::string cache = "float16[batch, 2, 7, " + std::to_string(headSize) + "] past";
  return withOpenBatch("g (float16[batch, " + newTokens + ", " + std::to_string(8 * headSize) + "] x, " + cache +
                       ", int32[batch] lengths) => (float16 y) <int32 total = {" + std::to_string(total) +
                       "}> { y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>"
                       "(x, , , past, past, lengths, total) }");
}

TEST(GroupQueryAttention, TakesSeveralTokensAfterAPastOnlyAtBatchOne) {
  EXPECT_THAT(ortLimits(groupedAttention(16, "5", 12), kOnCpu), ElementsAre(HasSubstr("batch <= 1: ")));
  EXPECT_THAT(ortLimits(groupedAttention(16, "1", 8), kOnCpu), IsEmpty());
  EXPECT_THAT(ortLimits(groupedAttention(16, "5", 5), kOnCpu), IsEmpty());
}

TEST(GroupQueryAttention, NeedsWholeHeadsAndABatchThatItsGridHolds) {
  EXPECT_THAT(ortLimits(groupedAttention(12, "1", 8), kOnCpu),
              ElementsAre("0: GroupQueryAttention: its head size must be a multiple of 8"));
  EXPECT_THAT(ortLimits(groupedAttention(16, "1", 8)), ElementsAre(HasSubstr("batch <= 65535: ")));
}

TEST(Loading, APluginNeedsTensorRt) {
  const Model model = test::importText(R"(<ir_version: 8, opset_import: ["" : 17, "TRT" : 1]>
    g (float[1, 100, 4] boxes, float[1, 100, 8] scores) => (int32 n) {
      n, b, s, c = TRT.EfficientNMS_TRT<max_output_boxes=10>(boxes, scores) })");
  const auto refuses = ElementsAre(AllOf(testing::StartsWith("0: "), HasSubstr("needs TensorRT")));
  EXPECT_THAT(ortLimits(model), refuses);
  EXPECT_THAT(ortLimits(model, kOnCpu), refuses);
  EXPECT_THAT(engineLimits(model.graph), IsEmpty());
}

TEST(Loading, TensorRtLacksTheOperatorsOfOnnxRuntime) {
  const Model model = test::importText("g (float[1, 8] x) => (float y) { y = com.microsoft.QuickGelu(x) }");
  EXPECT_THAT(spell(engineLimits(model.graph)), ElementsAre(HasSubstr("0: QuickGelu: ")));
}

TEST(FalseShapes, OneNameOnTwoSizesFailsOnlyWhereTheLaterIsLarger) {
  const Model model = test::importText(R"(g (float[None, 8] a, float[None, 8] b) => (float y) {
    e = Exp(a) n = Neg(e) s = ReduceSum<keepdims=0>(n) t = Add(b, s) y = Exp(t) })",
                                       {.dims = {"a[0]=5", "b[0]=1..9"}}, 17);
  EXPECT_THAT(ortLimits(model, kOnCpu), ElementsAre(AllOf(HasSubstr(" <= 5: Add: "), HasSubstr("names of their own"))));
  EXPECT_THAT(ortLimits(model, {.cuda = false, .memoryReuse = false}), IsEmpty());
}

TEST(FalseShapes, AStaleBatchFailsOnlyWhereABufferIsReused) {
  const auto staleModel = [](const std::string& nodes) {
    return withOpenBatch("g (float[batch, 8] x) => (float y) <float[1, 8] a> { " + nodes + " y = Exp(a) }");
  };
  EXPECT_THAT(ortLimits(staleModel("m = ReduceMean<axes=[0]>(x) n = Neg(m) a = Add(x, n)"), kOnCpu),
              ElementsAre(AllOf(HasSubstr("batch <= 1: Add: "), HasSubstr("value_info"))));
  EXPECT_THAT(ortLimits(staleModel("a = Neg(x)"), kOnCpu), IsEmpty());
}

TEST(FalseShapes, AFoldedShapeFailsOnlyWhereItsStaleSizeIsUsed) {
  const auto readingAxis = [](const std::string& axis) {
    return withOpenBatch("g (float[batch, 8] x) => (float y, float z) <float[1, 8] a, int64[1] axis = {" + axis +
                         "}> { a = Neg(x) z = Exp(a) s = Shape(a) n = Gather(s, axis) y = ConstantOfShape(n) }");
  };
  EXPECT_THAT(ortLimits(readingAxis("0"), kOnCpu), ElementsAre(HasSubstr("the stale size 1")));
  EXPECT_THAT(ortLimits(readingAxis("1"), kOnCpu), IsEmpty());
}

TEST(CpuFallback, NamesTheNodesThatComputeButNotShapeArithmetic) {
  const Model model = withOpenBatch("g (float[batch, 8] x) => (float y) { a = Acos(x) b = Acos(a) y = Exp(b) }");
  EXPECT_THAT(buildOrtProgram(model.graph, {}).caveats, ElementsAre(HasSubstr("Acos ('Acos(a)' and 1 more)")));
  const Model bert = test::importZoo("bert", {.dims = {"seq=1..512"}, .searchBatch = true});
  EXPECT_THAT(buildOrtProgram(bert.graph, {}).caveats, Not(Contains(HasSubstr("CPU"))));
}

TEST(UnknownScratch, IsUndecidedUntilItIsGiven) {
  const Model model = test::importText(R"(<ir_version: 8, opset_import: ["" : 17, "custom" : 1]>
    g (float[batch, 4] x) => (float[batch, 4] y) { y = custom.Lanes(x) })",
                                       {.trustDeclared = true, .searchBatch = true});
  for (const bool cuda : {true, false}) {
    EXPECT_THAT([&] { buildOrtProgram(model.graph, {.cuda = cuda}); },
                testing::ThrowsMessage<Undecided>(HasSubstr("--scratch Lanes=SIZE")));
  }
  EXPECT_EQ(peakAtBatch(model, 2, {.scratchByOperator = {{"Lanes", 1000}}}), 32 + 32 + 1000);
  EXPECT_EQ(peakAtBatch(model, 2, {.needsAllScratch = false}), 32 + 32);
}

TEST(UnknownScratch, IsAlsoThatOfTheRuntimesOwnOperatorsWhichAreUnknown) {
  const Model model = test::importText(R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[batch, 4] x) => (float[batch, 4] y) { y = com.microsoft.Lanes(x) })",
                                       {.trustDeclared = true, .searchBatch = true});
  for (const bool cuda : {true, false}) {
    EXPECT_THAT([&] { buildOrtProgram(model.graph, {.cuda = cuda}); },
                testing::ThrowsMessage<Undecided>(HasSubstr("--scratch Lanes=SIZE")));
  }
  EXPECT_EQ(peakAtBatch(model, 2, {.cuda = false, .scratchByOperator = {{"Lanes", 1000}}}), 32 + 1000);
}

// The figures below are the CUDA provider's own, on the stand-in device.
TEST(ExpertScratch, CoversTheKernel) {
  const Model model = withOpenBatch(R"(
    g (float16[batch, 256] x, float16[batch, 8] route, float16[8, 512, 256] up, float16[8, 256, 512] down) => (float16 y) {
      y = com.microsoft.MoE<k=2, activation_type="gelu">(x, route, up, , down) })");
  constexpr int64_t kReal = 9'294'272;
  EXPECT_THAT(peakAtBatch(model, 300, {}), AllOf(testing::Ge(kReal), testing::Le(kReal * 5 / 4)));
}

TEST(OrtVersions, SwiGluIsOneNodeFrom32) {
  const Model model = withOpenBatch(R"(g (float[batch, 300, 64] gate, float[batch, 300, 64] up) => (float y) {
    s = Sigmoid(gate) t = Mul(gate, s) y = Mul(t, up) })");
  EXPECT_EQ(peakAtBatch(model, 4, {.minorVersion = 31}), 1'228'800);
  EXPECT_EQ(peakAtBatch(model, 4, {.minorVersion = 32}), 921'600);
}

TEST(OrtVersions, GemmKeepsNoOnesFrom31) {
  const Model model =
      withOpenBatch("g (float[batch, 64] x, float[64, 256] w, float[256] c) => (float y) { y = Gemm(x, w, c) }");
  EXPECT_EQ(peakAtBatch(model, 300, {.minorVersion = 30}), 451'760);
  EXPECT_EQ(peakAtBatch(model, 300, {.minorVersion = 31}), 450'560);
}

}  // namespace
}  // namespace memplan
