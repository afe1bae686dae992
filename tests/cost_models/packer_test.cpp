#include "cost_models/packing/packer.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace memplan {
namespace {

bool aliveTogether(const PackItem& a, const PackItem& b) { return a.start < b.end && b.start < a.end; }

void expectValidPacking(const std::vector<PackItem>& items, const Packing& packing) {
  for (size_t a = 0; a < items.size(); ++a) {
    ASSERT_GE(packing.offsets[a], 0);
    ASSERT_LE(packing.offsets[a] + items[a].bytes, packing.bytes);
    for (size_t b = 0; b < a; ++b) {
      if (!aliveTogether(items[a], items[b]) || items[a].bytes == 0 || items[b].bytes == 0) continue;
      ASSERT_TRUE(packing.offsets[a] + items[a].bytes <= packing.offsets[b] ||
                  packing.offsets[b] + items[b].bytes <= packing.offsets[a]);
    }
  }
}

std::vector<PackItem> randomPackItems(std::mt19937& random, size_t count, uint32_t duration) {
  std::vector<PackItem> items(count);
  for (PackItem& item : items) {
    item.start = random() % duration;
    item.end = item.start + 1 + random() % (duration - item.start);
    item.bytes = static_cast<int64_t>(random() % 20);
  }
  return items;
}

/// Some order of stacking each item on those before it gives an optimal packing.
int64_t optimalBlock(const std::vector<PackItem>& items) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  int64_t best = kInfinity;
  do {
    std::vector<int64_t> tops(items.size());
    for (size_t i = 0; i < order.size(); ++i) {
      for (size_t below = 0; below < i; ++below)
        if (aliveTogether(items[order[i]], items[order[below]])) tops[i] = std::max(tops[i], tops[below]);
      tops[i] += items[order[i]].bytes;
    }
    best = std::min(best, *std::max_element(tops.begin(), tops.end()));
  } while (std::next_permutation(order.begin(), order.end()));
  return best;
}

TEST(Packer, NothingNeedsNoBlock) { EXPECT_EQ(packBuffers({}).bytes, 0); }

TEST(Packer, ReusesTheBytesOfABufferThatHasEnded) {
  const Packing packing = packBuffers({{0, 2, 8}, {1, 3, 4}, {2, 4, 8}});
  EXPECT_EQ(packing.offsets, (std::vector<int64_t>{0, 8, 0}));
  EXPECT_EQ(packing.bytes, 12);
  EXPECT_EQ(packing.lowerBound, 12);
}

TEST(Packer, NeverOverlapsBuffersThatAreAliveTogether) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const auto items = randomPackItems(random, 1 + random() % 80, 1 + random() % 70);
    expectValidPacking(items, packBuffers(items, 500));
  }
}

TEST(Packer, FindsTheOptimumOfSmallCases) {
  std::mt19937 random(2);
  for (int round = 0; round < 60; ++round) {
    const auto items = randomPackItems(random, 6, 8);
    const Packing packing = packBuffers(items);
    EXPECT_LE(packing.lowerBound, packing.bytes);
    EXPECT_EQ(packing.bytes, optimalBlock(items)) << "round " << round;
  }
}

TEST(Packer, StacksAHundredThousandNestedLifetimesWithoutWaste) {
  constexpr uint32_t kCount = 100'000;
  std::vector<PackItem> items;
  for (uint32_t i = 0; i < kCount; ++i) items.push_back({i, 2 * kCount - i, 1 + i % 7});
  const Packing packing = packBuffers(items);
  EXPECT_EQ(packing.bytes, packing.lowerBound);
}

}  // namespace
}  // namespace memplan
