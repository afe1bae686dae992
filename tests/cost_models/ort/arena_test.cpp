#include "cost_models/ort/arena.h"

#include <gmock/gmock.h>

#include <list>
#include <random>

namespace memplan {
namespace {

using testing::ElementsAre;

constexpr Arena::Tag kNoStream = Arena::kUntagged;
constexpr Arena::Tag kOneStream = 1;
constexpr Arena::Tag kOtherStream = 2;
constexpr ArenaConfig kExactRegions{.strategy = ExtendStrategy::SameAsRequested};

Arena arenaWithRegion(int64_t bytes) {
  Arena arena(kExactRegions);
  arena.free(arena.allocate(bytes, kNoStream), kNoStream);
  return arena;
}

TEST(Arena, RoundsRequestsTo256Bytes) {
  Arena arena(kExactRegions);
  arena.allocate(1, kNoStream);
  arena.allocate(257, kNoStream);
  EXPECT_THAT(arena.regionSizes(), ElementsAre(256, 512));
}

TEST(Arena, DoublesOnlyAfterARegionThatNeededNoDoubling) {
  Arena arena({});
  for (const int64_t mebibytes : {1, 3, 3, 3}) arena.allocate(mebibytes * kMiB, kNoStream);
  EXPECT_THAT(arena.regionSizes(), ElementsAre(kMiB, 4 * kMiB, 4 * kMiB, 8 * kMiB));
}

TEST(Arena, FallsBackToOneGibibyteAfterALargerRegion) {
  Arena arena({});
  for (const int64_t mebibytes : {4096, 4096, 600}) arena.allocate(mebibytes * kMiB, kNoStream);
  EXPECT_THAT(arena.regionSizes(), ElementsAre(4 * kGiB, 4 * kGiB, kGiB));
}

TEST(Arena, LeavesTheExcessDeadUnlessItIsLarge) {
  Arena small = arenaWithRegion(100 * kMiB);
  small.allocate(51 * kMiB, kNoStream);
  small.allocate(kMiB, kNoStream);
  EXPECT_THAT(small.regionSizes(), ElementsAre(100 * kMiB, kMiB));

  Arena large = arenaWithRegion(1000 * kMiB);
  large.allocate(872 * kMiB, kNoStream);
  large.allocate(kMiB, kNoStream);
  EXPECT_THAT(large.regionSizes(), ElementsAre(1000 * kMiB));
}

TEST(Arena, AFreedChunkJoinsTheUnusedTailOnlyWhenTheRunEnds) {
  Arena arena = arenaWithRegion(10 * kMiB);
  arena.free(arena.allocate(4 * kMiB, kOneStream), kOneStream);
  Arena afterRun = arena;
  afterRun.clearTag(kOneStream);

  arena.allocate(8 * kMiB, kOneStream);
  afterRun.allocate(8 * kMiB, kOneStream);
  EXPECT_EQ(arena.heldBytes(), 18 * kMiB);
  EXPECT_EQ(afterRun.heldBytes(), 10 * kMiB);
}

TEST(Arena, AStreamCannotUseWhatAnotherHasFreed) {
  Arena arena(kExactRegions);
  arena.free(arena.allocate(kMiB, kOneStream), kOneStream);
  arena.allocate(kMiB, kOtherStream);
  arena.allocate(kMiB, kOneStream);
  EXPECT_EQ(arena.heldBytes(), 2 * kMiB);
}

TEST(Arena, TheLimitCutsARegionShortAndThenRefuses) {
  Arena arena({.limit = 7 * kMiB + 100});
  EXPECT_TRUE(arena.allocate(5 * kMiB, kNoStream));
  EXPECT_FALSE(arena.allocate(1, kNoStream));
  EXPECT_THAT(arena.regionSizes(), ElementsAre(7 * kMiB));
}

TEST(Arena, ReservedBlocksCountTowardsTheLimitButDirectOnesDoNot) {
  Arena arena({.strategy = ExtendStrategy::SameAsRequested, .limit = 4 * kMiB});
  ASSERT_TRUE(arena.reserve(3 * kMiB));
  ASSERT_TRUE(arena.growDirectTo(8 * kMiB));
  EXPECT_FALSE(arena.allocate(2 * kMiB, kNoStream));
  EXPECT_TRUE(arena.allocate(kMiB, kNoStream));
  EXPECT_EQ(arena.heldBytes(), 12 * kMiB);
}

TEST(Arena, BacksOffByATenthInSinglePrecision) {
  Arena arena({}, 900 * kMiB);
  arena.allocate(600 * kMiB, kNoStream);
  EXPECT_THAT(arena.regionSizes(), ElementsAre(869'731'072));  // 1 GiB, 966,367,744, and then this.
}

TEST(Arena, BackingOffCanStepPastASizeThatWouldFit) {
  Arena arena({}, 900 * kMiB);
  EXPECT_FALSE(arena.allocate(850 * kMiB, kNoStream));
  EXPECT_EQ(arena.heldBytes(), 0);
}

TEST(Arena, ShrinkingKeepsTheFirstRegionAndThoseInUse) {
  Arena arena({});
  const Arena::Chunk first = arena.allocate(kMiB, kNoStream);
  const Arena::Chunk second = arena.allocate(16 * kMiB, kNoStream);
  arena.allocate(64 * kMiB, kNoStream);
  arena.free(first, kNoStream);
  arena.free(second, kNoStream);
  arena.shrink();
  arena.allocate(kMiB + 1, kNoStream);
  EXPECT_THAT(arena.regionSizes(), ElementsAre(kMiB, 64 * kMiB, 2 * kMiB));
}

TEST(Arena, ShrinkingReturnsAPresizedRegion) {
  Arena arena = arenaWithRegion(kGiB);
  arena.shrink();
  EXPECT_EQ(arena.heldBytes(), 0);
}

TEST(Arena, RunsUseTheHolesThatWeightsLeave) {
  Arena arena({});
  arena.allocate(kMiB / 4, kNoStream);
  arena.free(arena.allocate(kMiB / 4 * 3, kOneStream), kOneStream);
  arena.clearTag(kOneStream);
  arena.shrink();
  EXPECT_THAT(arena.regionSizes(), ElementsAre(kMiB));
}

/// The rules with no index and no care for speed. Each region is as large as its request.
class NaiveArena {
 public:
  struct Piece {
    int64_t bytes;
    int region;
    Arena::Tag tag;
    bool inUse;
  };
  using Handle = std::list<Piece>::iterator;

  Handle allocate(int64_t bytes, Arena::Tag tag) {
    auto best = pieces_.end();
    for (auto piece = pieces_.begin(); piece != pieces_.end(); ++piece) {
      const bool usable = !piece->inUse && piece->bytes >= bytes && (piece->tag == tag || piece->tag == kNoStream);
      if (usable && (best == pieces_.end() || piece->bytes < best->bytes)) best = piece;
    }
    if (best == pieces_.end()) {
      best = pieces_.insert(best, {bytes, static_cast<int>(regions.size()), kNoStream, false});
      regions.push_back(bytes);
    }
    if (best->bytes >= 2 * bytes || best->bytes - bytes >= kExactRegions.maxDeadBytes) {
      pieces_.insert(std::next(best), {best->bytes - bytes, best->region, best->tag, false});
      best->bytes = bytes;
    }
    best->inUse = true;
    best->tag = tag;
    return best;
  }

  void free(Handle piece) {
    piece->inUse = false;
    mergeAll();
  }

  void clearTag(Arena::Tag tag) {
    for (Piece& piece : pieces_)
      if (piece.tag == tag) piece.tag = kNoStream;
    mergeAll();
  }

  std::vector<int64_t> regions;

 private:
  void mergeAll() {
    for (auto piece = pieces_.begin(); piece != pieces_.end(); ++piece) {
      for (auto next = std::next(piece); next != pieces_.end(); next = pieces_.erase(next)) {
        if (piece->inUse || next->inUse || piece->tag != next->tag || piece->region != next->region) break;
        piece->bytes += next->bytes;
      }
    }
  }

  std::list<Piece> pieces_;
};

TEST(Arena, GrowsAsANaiveArenaDoesUnderRandomRequests) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    Arena arena(kExactRegions);
    NaiveArena naive;
    std::vector<std::pair<Arena::Chunk, NaiveArena::Handle>> live;
    for (int step = 0; step < 600; ++step) {
      const auto tag = static_cast<Arena::Tag>(random() % 3);
      if (random() % 50 == 0 && tag != kNoStream) {
        arena.clearTag(tag);
        naive.clearTag(tag);
      } else if (random() % 24 >= live.size()) {
        const auto bytes = static_cast<int64_t>(1 + random() % 6) << (8 + 4 * (random() % 6));
        live.emplace_back(arena.allocate(bytes, tag), naive.allocate(bytes, tag));
      } else {
        std::swap(live[random() % live.size()], live.back());
        arena.free(live.back().first, live.back().second->tag);
        naive.free(live.back().second);
        live.pop_back();
      }
    }
    ASSERT_EQ(arena.regionSizes(), naive.regions) << "seed " << seed;
  }
}

}  // namespace
}  // namespace memplan
