#include "planner/plan.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "core/shape_set.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

/// Pads to a multiple and takes what is left of a fixed length, so that sizes rise and fall with the inputs.
Model unevenModel(std::mt19937& random, bool searchBatch) {
  const std::string text = fmt::format(R"(g (float[batch, 3, height, width] x) => (float y, float z)
      <int64[1] step = {{{}}}, int64[1] top = {{{}}}, int64[1] wide = {{{}}}> {{
    pooled = MaxPool<kernel_shape = [2, 2], strides = [{}, 2]>(x)
    h = Shape<start = 2, end = 3>(x)
    w = Shape<start = 3, end = 4>(x)
    rest = Mod(h, step)
    left = Sub(top, w)
    size = Concat<axis = 0>(rest, left, wide)
    filled = ConstantOfShape(size)
    y = Relu(pooled)
    z = Exp(filled) }})",
                                       2 + random() % 9, 30 + random() % 20, 1 + random() % 60, 1 + random() % 3);
  InputTexts request{.res = "3..24", .searchBatch = searchBatch};
  if (!searchBatch) request.dims = {"batch=1..3"};
  if (random() % 2 == 0) request.where = {fmt::format("height * width <= {}", 40 + random() % 300)};
  return test::importText(text, request);
}

int64_t bruteForcePeak(const Plan& plan, const Domain& domain) {
  const ProgramSizer sizer(plan.runtime->program());
  int64_t most = 0;
  const auto points = ShapeSet(domain).listAll(1'000'000);
  for (const Point& point : points.value()) most = std::max(most, sizer.at(point).peakLiveBytes);
  return most;
}

TEST(Plan, TheProvedPeakIsThatOfBruteForce) {
  std::mt19937 random(2);
  int offCorner = 0;
  for (int round = 0; round < 30; ++round) {
    const Model model = unevenModel(random, /*searchBatch=*/false);
    const Plan plan = makePlan({&model.graph, &model.domain},
                               {.runtime = {.kind = round % 2 == 0 ? RuntimeKind::Ideal : RuntimeKind::OrtCuda}});
    ASSERT_EQ(plan.liveBasis, Basis::Proved);
    ASSERT_EQ(plan.live.bytes, bruteForcePeak(plan, plan.domain)) << "round " << round;
    ASSERT_TRUE(plan.domain.contains(plan.live.witness));
    offCorner += plan.live.witness != upperCorner(plan.domain.box()) ? 1 : 0;
  }
  EXPECT_GT(offCorner, 10);
}

TEST(Plan, TheLargestBatchIsThatOfALinearScan) {
  std::mt19937 random(3);
  for (int round = 0; round < 10; ++round) {
    const Model model = unevenModel(random, /*searchBatch=*/true);
    const Job job{.budget = {.bytes = 100'000 + random() % 100'000, .givenOverheadBytes = 0},
                  .runtime = {.kind = RuntimeKind::Ideal}};
    const int64_t largest = *makePlan({&model.graph, &model.domain, /*batchIsOpen=*/true}, job).maxBatch;
    const auto runtime = loadRuntime(model.graph, job.runtime);
    const ProgramSizer sizer(runtime->program());
    const size_t batch = *model.domain.find(AxisRole::Batch);
    const auto allFit = [&](int64_t size) {
      const auto points = ShapeSet(model.domain.within(batch, Interval::of(size))).listAll(1'000'000);
      return std::ranges::none_of(points.value(), [&](const Point& point) {
        return runtime->start({.capacity = *job.budget.bytes})->run(sizer.at(point)).oom;
      });
    };
    int64_t scanned = 0;
    while (allFit(scanned + 1)) ++scanned;
    EXPECT_EQ(largest, scanned) << "round " << round;
  }
}

}  // namespace
}  // namespace memplan
