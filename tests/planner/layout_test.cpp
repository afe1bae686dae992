#include "planner/buckets/layout.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>

#include "planner/buckets/corner_grid.h"
#include "planner/buckets/lagrangian_bound.h"

namespace memplan {
namespace {

double areaOf(Extent extent) { return static_cast<double>(extent.height * extent.width); }

LayoutProblem problemOnSides(int64_t heights, int64_t widths, std::vector<Demand> demands) {
  LayoutProblem problem{std::move(demands), std::vector<int64_t>(heights), std::vector<int64_t>(widths), areaOf};
  std::iota(problem.heights.begin(), problem.heights.end(), 1);
  std::iota(problem.widths.begin(), problem.widths.end(), 1);
  return problem;
}

LayoutProblem randomLayoutProblem(std::mt19937& random, int64_t heights, int64_t widths, int sizes, int64_t mostArea) {
  const auto upTo = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  std::vector<Demand> demands;
  while (std::ssize(demands) < sizes) {
    const Extent size{upTo(heights), upTo(widths)};
    if (size.height * size.width <= mostArea) demands.push_back({size, static_cast<double>(upTo(upTo(50)))});
  }
  LayoutProblem problem = problemOnSides(heights, widths, std::move(demands));
  problem.allows = [=](Extent extent) { return extent.height * extent.width <= mostArea; };
  return problem;
}

double plainCost(const LayoutProblem& problem, const std::vector<Extent>& buckets) {
  double total = 0;
  for (const Demand& demand : problem.demands) {
    double cheapest = kUncovered;
    for (const Extent bucket : buckets)
      if (bucket.holds(demand.size)) cheapest = std::min(cheapest, problem.cost(bucket));
    total += demand.weight * cheapest;
  }
  return total;
}

double bruteForceCost(const LayoutProblem& problem, size_t count, std::vector<Extent> chosen = {}) {
  double best = plainCost(problem, chosen);
  if (chosen.size() == count) return best;
  const Extent last = chosen.empty() ? Extent{0, 0} : chosen.back();
  chosen.emplace_back();
  for (const int64_t height : problem.heights) {
    for (const int64_t width : problem.widths) {
      chosen.back() = {height, width};
      if (chosen.back() > last && problem.allows(chosen.back()))
        best = std::min(best, bruteForceCost(problem, count, chosen));
    }
  }
  return best;
}

void expectOptimal(const LayoutProblem& problem, size_t count) {
  const Layout layout = bestLayout(problem, count);
  EXPECT_LE(layout.buckets.size(), count);
  for (const Extent bucket : layout.buckets) EXPECT_TRUE(problem.allows(bucket));
  EXPECT_EQ(layout.cost, plainCost(problem, layout.buckets));
  EXPECT_EQ(layout.cost, bruteForceCost(problem, count));
  EXPECT_EQ(layout.lowerBound, layout.cost);
}

TEST(BucketLayout, PortraitAndLandscapeGetABucketEach) {
  const LayoutProblem problem = problemOnSides(8, 8, {{{6, 8}, 10}, {{8, 6}, 5}, {{5, 8}, 1}});
  EXPECT_EQ(bestLayout(problem, 1).buckets, (std::vector<Extent>{{8, 8}}));
  EXPECT_EQ(bestLayout(problem, 2).buckets, (std::vector<Extent>{{6, 8}, {8, 6}}));
  EXPECT_EQ(bestLayout(problem, 200).buckets.size(), 3);
}

TEST(BucketLayout, OneDimensionEqualsBruteForce) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    LayoutProblem problem = randomLayoutProblem(random, 14, 1, 1 + round % 15, 14);
    if (round % 2 == 1)
      problem.cost = [](Extent e) {
        const int64_t half = e.height / 2;
        return static_cast<double>(half * half + 1);
      };
    if (round % 3 == 1) problem.allows = [](Extent e) { return e.height % 3 == 2; };
    expectOptimal(problem, 1 + random() % 4);
  }
}

TEST(BucketLayout, TwoDimensionsEqualBruteForce) {
  std::mt19937 random(2);
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    expectOptimal(randomLayoutProblem(random, 5, 5, 2 + round % 12, 25), 1 + round % 3);
  }
}

TEST(BucketLayout, ACutCornerNeedsExactlyTheFewestBuckets) {
  std::mt19937 random(3);
  for (int round = 0; round < 30; ++round) {
    SCOPED_TRACE(round);
    const LayoutProblem problem = randomLayoutProblem(random, 5, 5, 8, 12 + round % 5);
    const size_t fewest = fewestBuckets(problem).size();
    EXPECT_EQ(bruteForceCost(problem, fewest - 1), kUncovered);
    expectOptimal(problem, std::max<size_t>(fewest, 3));
  }
}

TEST(BucketLayout, ACoarseGridStillBoundsTheOptimum) {
  std::mt19937 random(4);
  for (int round = 0; round < 20; ++round) {
    const LayoutProblem problem = randomLayoutProblem(random, 7, 7, 12, 49);
    const double optimum = bruteForceCost(problem, 2);
    EXPECT_LE(lagrangianBound(CornerGrid::roundedDown(problem, 4), 2, 2 * optimum), optimum) << round;
  }
}

TEST(BucketLayout, ManySidesGiveASmallGap) {
  std::mt19937 random(5);
  const LayoutProblem problem = randomLayoutProblem(random, 300, 300, 150, 90'000);
  const Layout layout = bestLayout(problem, 4);
  EXPECT_EQ(layout.cost, plainCost(problem, layout.buckets));
  EXPECT_LE(layout.lowerBound, layout.cost);
  EXPECT_GE(layout.lowerBound, 0.98 * layout.cost);
}

TEST(BucketLayout, TheKneeIsAtTheNumberOfClusters) {
  std::vector<Demand> demands;
  for (const int64_t centre : {20, 50, 100})
    for (int64_t length = centre - 3; length <= centre; ++length) demands.push_back({{length, 1}, 10});
  const std::vector<Layout> curve = layoutCurve(problemOnSides(100, 1, demands), 16);
  EXPECT_EQ(curve.size(), 12);
  EXPECT_EQ(curve[kneeOf(curve, 16)].buckets, (std::vector<Extent>{{20, 1}, {50, 1}, {100, 1}}));
}

}  // namespace
}  // namespace memplan
