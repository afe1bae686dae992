#include "cost_models/ort/ort_process.h"

#include <gmock/gmock.h>

#include <set>

#include "cost_models/ort/weight_orders.h"

namespace memplan {
namespace {

using testing::ElementsAre;

/// Two steps: "first" makes a from the input, "second" makes b from a. A point is the three sizes, in MiB.
class OrtProcessTest : public testing::Test {
 protected:
  static AllocationProgram twoSteps() {
    AllocationProgram program;
    program.beginStep("(inputs)", "");
    const BufferId input = program.allocate({.bytes = 1, .kind = Buffer::Kind::Input});
    program.beginStep("first", "Op");
    const BufferId a = program.allocate({.bytes = 2});
    program.beginStep("second", "Op");
    const BufferId b = program.allocate({.bytes = 3});
    for (const BufferId buffer : {a, b, input}) program.free(buffer);
    return program;
  }

  std::unique_ptr<Process> start(int64_t capacity = kInfinity, bool blockKeepsTag = false) {
    session_.blockKeepsTag = blockKeepsTag;
    return startOrtProcess(session_, Arena(session_.settings.arena, capacity), /*takesWorkspace=*/true);
  }

  static RunOutcome run(Process& process, const Point& mebibytes) {
    SizedRun sized{.point = mebibytes};
    for (const int64_t size : mebibytes) sized.bufferBytes.push_back(size * kMiB);
    return process.run(sized);
  }

  static std::vector<int64_t> reservedAfter(Process& process, const std::vector<Point>& points) {
    std::vector<int64_t> mebibytes;
    mebibytes.reserve(points.size());
    for (const Point& point : points) mebibytes.push_back(run(process, point).reservedBytes / kMiB);
    return mebibytes;
  }

  AllocationProgram program_ = twoSteps();
  ReplayScript script_{ProgramSizer(program_)};
  /// The key is the input's size, so shapes that differ only in a and b collide.
  SessionModel session_{.script = &script_,
                        .settings = {.arena = {.strategy = ExtendStrategy::SameAsRequested}},
                        .patternKey = [](const Point& point) { return point[0]; }};
};

TEST_F(OrtProcessTest, TheSecondRunAsksForOneBlockOnTop) {
  const auto process = start();
  EXPECT_THAT(reservedAfter(*process, {{1, 10, 20}, {1, 10, 20}, {1, 10, 20}}), ElementsAre(31, 61, 61));
  EXPECT_THAT(process->driverBlocks(), ElementsAre(kMiB, 10 * kMiB, 20 * kMiB, 30 * kMiB));
}

TEST_F(OrtProcessTest, WithoutPatternsARepeatCostsNothing) {
  session_.patternKey = nullptr;
  EXPECT_THAT(reservedAfter(*start(), {{1, 10, 20}, {1, 10, 20}}), ElementsAre(31, 31));
}

TEST_F(OrtProcessTest, AfterACollisionOnlyTensorsOfTheRecordedSizeUseTheBlock) {
  EXPECT_THAT(reservedAfter(*start(), {{1, 10, 20}, {1, 10, 40}}), ElementsAre(31, 31 + 30 + 40));
}

TEST_F(OrtProcessTest, ARunCarriesOnWithoutABlockThatDoesNotFit) {
  const auto process = start(40 * kMiB);
  run(*process, {1, 10, 20});
  const RunOutcome second = run(*process, {1, 10, 20});
  EXPECT_FALSE(second.oom);
  EXPECT_EQ(second.reservedBytes, 31 * kMiB);
}

TEST_F(OrtProcessTest, InSomeVersionsABlocksMemoryServesOnlyLaterBlocks) {
  const std::vector<Point> points = {{1, 10, 20}, {1, 10, 20}, {2, 5, 30}};
  EXPECT_EQ(reservedAfter(*start(kInfinity, false), points).back(), 61);
  EXPECT_EQ(reservedAfter(*start(kInfinity, true), points).back(), 91);
}

TEST_F(OrtProcessTest, AFailureNamesItsStepAndLeavesTheProcessUsable) {
  const auto process = start(25 * kMiB);
  const RunOutcome failed = run(*process, {1, 10, 20});
  EXPECT_TRUE(failed.oom);
  EXPECT_EQ(failed.step, 2U);
  EXPECT_EQ(failed.requestBytes, 20 * kMiB);
  // It recorded no pattern, and gave its chunks back.
  EXPECT_THAT(reservedAfter(*process, {{1, 10, 14}}), ElementsAre(25));
}

TEST_F(OrtProcessTest, ShrinkingLowersWhatIsHeldButNotThePeak) {
  session_.settings.shrinksAfterRun = true;
  const RunOutcome outcome = run(*start(), {1, 10, 20});
  EXPECT_EQ(outcome.peakReservedBytes, 31 * kMiB);
  EXPECT_EQ(outcome.reservedBytes, 0);
}

TEST_F(OrtProcessTest, ACloneGoesItsOwnWay) {
  const auto process = start();
  run(*process, {1, 10, 20});
  EXPECT_THAT(reservedAfter(*process->clone(), {{1, 10, 20}}), ElementsAre(61));
  EXPECT_THAT(reservedAfter(*process, {{2, 5, 5}}), ElementsAre(31));
}

TEST_F(OrtProcessTest, WithoutAnArenaOnlyThePeakIsHeld) {
  session_.settings = {.cuda = false, .usesArena = false};
  EXPECT_THAT(reservedAfter(*start(), {{1, 10, 20}, {2, 1, 1}}), ElementsAre(31, 4));
}

TEST_F(OrtProcessTest, EveryRunFailsWhereTheWeightsDidNotFit) {
  EXPECT_TRUE(run(*startOrtProcess(session_, std::nullopt, false), {1, 1, 1}).oom);
}

TEST(PatternBlock, ATensorGoesInTheTightestGap) {
  AllocationProgram program;
  program.beginStep("all", "");
  std::vector<int64_t> sizes;
  const auto allocate = [&](int64_t kibibytes) {
    sizes.push_back(kibibytes * kKiB);
    return program.allocate({.bytes = sizes.back()});
  };
  const BufferId wide = allocate(8);
  allocate(1);
  const BufferId narrow = allocate(4);
  allocate(2);
  program.free(wide);
  program.free(narrow);
  allocate(3);  // In the first gap, it would leave no room for the next.
  allocate(7);
  const ReplayScript script{ProgramSizer(program)};
  EXPECT_EQ(script.patternBlockBytes(script.record(sizes)), 15 * kKiB);
}

TEST(WeightOrders, CoverEveryTotalThatAnOrderCanGive) {
  std::vector<int64_t> weights = {kMiB / 2, kMiB, 3 * kMiB, 5 * kMiB};
  std::set<int64_t> sampled;
  const std::vector<WeightOrder> orders = sampleWeightOrders(weights, {});
  for (const WeightOrder& order : orders) sampled.insert(order.loaded->heldBytes());

  std::set<int64_t> possible;
  do {
    Arena arena({});
    for (const int64_t bytes : weights) arena.allocate(bytes, Arena::kUntagged);
    possible.insert(arena.heldBytes());
  } while (std::next_permutation(weights.begin(), weights.end()));
  EXPECT_GT(possible.size(), 2U);
  EXPECT_EQ(sampled, possible);
}

TEST(WeightOrders, OneIsEnoughWhereOrderCannotMatter) {
  EXPECT_EQ(sampleWeightOrders({kMiB, 3 * kMiB}, {.strategy = ExtendStrategy::SameAsRequested}).size(), 1U);
  EXPECT_EQ(sampleWeightOrders({kMiB, kMiB}, {}).size(), 1U);
  EXPECT_EQ(sampleWeightOrders({}, {}).size(), 1U);
}

}  // namespace
}  // namespace memplan
