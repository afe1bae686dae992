#include "cost_models/packing/packed_runtime.h"

#include <gmock/gmock.h>

#include "core/error.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

std::string eventsOf(const AllocationProgram& program) {
  std::string text;
  for (const Event& event : program.events)
    text += (event.allocates ? " +" : " -") + program.buffers[event.buffer].name;
  return text.substr(1);
}

TEST(IdealRuntime, FreesEachTensorAfterItsLastUse) {
  const Model model = test::importText(R"(
    g (float[n] x) => (float y) <float[1] w = {1}> {
      a = Add(x, w)  unused = Neg(a)  b = Identity(a)  y = Mul(a, b)
    })",
                                       {.dims = {"n=1..100"}});
  const auto runtime = loadRuntime(model.graph, {.kind = RuntimeKind::Ideal});
  EXPECT_EQ(eventsOf(runtime->program()), "+x +a -x +unused -unused +b +y -a -b");
  const SizedRun run = ProgramSizer(runtime->program()).at({100});
  EXPECT_EQ(run.peakLiveBytes, 1204);
  EXPECT_EQ(runtime->start({.capacity = 1204})->run(run).reservedBytes, 1204);
  EXPECT_TRUE(runtime->start({.capacity = 1203})->run(run).oom);

  const auto twice = loadRuntime(model.graph, {.kind = RuntimeKind::Ideal, .concurrency = 2});
  EXPECT_EQ(twice->start({})->run(ProgramSizer(twice->program()).at({100})).reservedBytes, 2404);
}

TEST(IdealRuntime, CountsTheLargerOfTwoBranches) {
  const Model model = test::importText(R"(
    g (float[100] x, bool c) => (float y) {
      y = If<then_branch = t () => (float r) { big = Concat<axis=0>(x, x, x)  r = ReduceSum(big) },
             else_branch = e () => (float s) { small = Concat<axis=0>(x, x)  s = ReduceSum(small) }>(c)
    })");
  const auto runtime = loadRuntime(model.graph, {.kind = RuntimeKind::Ideal});
  EXPECT_EQ(ProgramSizer(runtime->program()).at({}).peakLiveBytes, 400 + 1 + 1200 + 4);
}

TEST(IdealRuntime, RefusesSettingsAndMisspeltNames) {
  const Model model = test::importText("g (float[1] x) => (float y) { y = Neg(x) }");
  EXPECT_THROW(loadRuntime(model.graph, {.kind = RuntimeKind::Ideal, .settings = {{"gpu_mem_limit", "1"}}}), BadInput);
  EXPECT_THAT([&] { runtimeKindNamed("tensort"); },
              testing::ThrowsMessage<BadInput>(testing::HasSubstr("did you mean 'tensorrt'")));
}

TEST(TensorRtRuntime, FusesALayerUnlessItsResultIsReadTwice) {
  const Model model = test::importText(R"(
    g (float[1,1,4,4] x) => (float y) <float[1,1,1,1] w = {1}> {
      a = Conv(x, w)  b = Add(a, x)  c = Relu(b)
      d = Conv(c, w)  e = Relu(d)  view = Identity(e)  y = Sub(d, view)
    })");
  EXPECT_EQ(eventsOf(loadRuntime(model.graph, {.kind = RuntimeKind::TensorRt})->program()), "+x +y +c +d -c +e -d -e");
}

TEST(TensorRtRuntime, ResNet50IsCloseToAPublishedEngine) {
  // TensorRT 10.9 on an RTX 3070, float32, 1x3x224x224.
  constexpr int64_t kPublishedActivations = 8'228'864;
  const Model model = test::importZoo("resnet50", {.res = "224", .batch = 1});
  const auto runtime = loadRuntime(model.graph, {.kind = RuntimeKind::TensorRt});
  const AllocationProgram& program = runtime->program();
  const SizedRun run = ProgramSizer(program).at(parsePoint(model.domain, {{"height", 224}, {"width", 224}}, "--run"));
  int64_t outsideBlock = program.weightBytes();
  for (size_t i = 0; i < program.buffers.size(); ++i)
    if (program.buffers[i].kind == Buffer::Kind::Direct) outsideBlock += run.bufferBytes[i];
  EXPECT_EQ(run.peakLiveBytes - outsideBlock, 2 * 3'211'264 + 802'816);
  const int64_t block = runtime->start({})->run(run).reservedBytes - outsideBlock;
  EXPECT_GE(block, kPublishedActivations);
  EXPECT_LE(block, kPublishedActivations * 102 / 100);
  EXPECT_TRUE(runtime->facts().isEstimate);
}

}  // namespace
}  // namespace memplan
