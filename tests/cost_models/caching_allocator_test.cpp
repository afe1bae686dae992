#include "cost_models/torch/allocator/caching_allocator.h"

#include <gmock/gmock.h>

#include <random>

#include "core/error.h"

namespace memplan {
namespace {

TEST(CachingAllocator, SegmentsComeInThreeSizes) {
  CachingAllocator allocator;
  allocator.allocate(1);
  allocator.allocate(kMiB + 1);
  allocator.allocate(21 * kMiB);
  EXPECT_THAT(allocator.segmentSizes(), testing::UnorderedElementsAre(2 * kMiB, 20 * kMiB, 22 * kMiB));
  // The last block takes the 1 MiB that is too small to split off.
  EXPECT_EQ(allocator.allocatedBytes(), 512 + kMiB + 512 + 22 * kMiB);
}

TEST(CachingAllocator, GivesItsCacheBackBeforeItFails) {
  CachingAllocator allocator({}, {.capacity = 100 * kMiB});
  allocator.free(allocator.allocate(60 * kMiB));
  EXPECT_NE(allocator.allocate(80 * kMiB), CachingAllocator::kNoBlock);
  EXPECT_EQ(allocator.reservedBytes(), 80 * kMiB);
  EXPECT_EQ(allocator.retries(), 1);
}

TEST(CachingAllocator, ABorrowedBlockCountsOnlyOnceATensorPinsItsSegment) {
  CachingAllocator allocator({}, {.capacity = 100 * kMiB});
  allocator.borrow(120 * kMiB);
  allocator.borrow(60 * kMiB);
  EXPECT_EQ(allocator.reservedBytes(), 60 * kMiB);
  EXPECT_EQ(allocator.peakPinnedBytes(), 0);
  allocator.allocate(2 * kMiB);
  EXPECT_EQ(allocator.peakPinnedBytes(), 60 * kMiB);
}

TEST(CachingAllocator, OneLiveBlockPinsItsSegmentUnlessThatIsExpandableOrOversize) {
  for (const auto& [config, holds] :
       {std::pair("", false), {"expandable_segments:True", true}, {"max_split_size_mb:32", true}}) {
    CachingAllocator allocator(AllocatorSettings::parse(config), {.capacity = 110 * kMiB});
    allocator.free(allocator.allocate(60 * kMiB));
    allocator.allocate(2 * kMiB);
    EXPECT_EQ(allocator.allocate(80 * kMiB) != CachingAllocator::kNoBlock, holds) << config;
  }
}

TEST(CachingAllocator, EverythingGoesBackOnceEverythingIsFreed) {
  std::mt19937 random(4);
  for (const char* config : {"", "expandable_segments:True", "max_split_size_mb:40", "roundup_power2_divisions:4",
                             "garbage_collection_threshold:0.5,per_process_memory_fraction:0.9"}) {
    CachingAllocator allocator(AllocatorSettings::parse(config), {.capacity = kGiB});
    std::vector<CachingAllocator::BlockId> blocks(40);
    for (int step = 0; step < 5000; ++step) {
      CachingAllocator::BlockId& block = blocks[random() % blocks.size()];
      allocator.free(block);
      block = allocator.allocate(1 + random() % (int64_t{1} << (10 + random() % 19)));
      ASSERT_LE(allocator.allocatedBytes(), allocator.reservedBytes());
      ASSERT_LE(allocator.reservedBytes(), kGiB);
    }
    for (const CachingAllocator::BlockId block : blocks) allocator.free(block);
    allocator.emptyCache();
    EXPECT_EQ(allocator.reservedBytes(), 0) << config;
  }
}

TEST(AllocatorSettings, RoundingFollowsTheListsEntryForTheSize) {
  const AllocatorSettings settings = AllocatorSettings::parse("roundup_power2_divisions:[256:1,512:2,>:4]");
  EXPECT_EQ(CachingAllocator::rounded(settings, 600 * kMiB), 768 * kMiB);
  EXPECT_EQ(CachingAllocator::rounded(settings, 1100 * kMiB), 1280 * kMiB);
  EXPECT_EQ(AllocatorSettings::parse(settings.format()), settings);
  EXPECT_THROW(AllocatorSettings::parse("max_split_size_mb:1"), BadInput);
}

TEST(AllocatorSettings, AThrowAtTheFractionComesBeforeTheCacheIsGivenBack) {
  for (const bool throws : {false, true}) {
    const AllocatorSettings settings =
        AllocatorSettings::parse("per_process_memory_fraction:0.5,expandable_segments_reserve:40G")
            .with({{"throw_on_cudamalloc_oom", throws ? "True" : "False"}});
    CachingAllocator allocator(settings, {.capacity = 200 * kMiB});
    allocator.free(allocator.allocate(60 * kMiB));
    EXPECT_EQ(allocator.allocate(80 * kMiB) == CachingAllocator::kNoBlock, throws);
    EXPECT_EQ(AllocatorSettings::parse(settings.format()), settings);
  }
  EXPECT_THROW(AllocatorSettings::parse("expandable_segments_reserve:much"), BadInput);
}

}  // namespace
}  // namespace memplan
