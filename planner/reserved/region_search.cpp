#include "core/byte_size.h"
#include "core/error.h"
#include "core/limits.h"
#include "planner/reserved/reserved_search.h"

namespace memplan {
namespace {

/// What a run takes from the driver past the allocator, at the most.
int64_t directBytes(const AllocationProgram& program, llvm::ArrayRef<const SizedRun*> runs) {
  int64_t total = 0;
  for (size_t buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (program.buffers[buffer].kind != Buffer::Kind::Direct) continue;
    int64_t most = 0;
    for (const SizedRun* run : runs) most = std::max(most, run->bufferBytes[buffer]);
    total += most;
  }
  return total;
}

int64_t growRegion(int64_t bytes, int64_t oneIn) {
  if (bytes > limits::kBytes) throw Overflow();
  const int64_t grain = bytes < 64 * kMiB ? 64 * kKiB : kMiB;
  return roundUp(bytes + bytes / oneIn + 1, grain);
}

std::vector<const SizedRun*> regionShapes(const Runtime& runtime, ShapeSamples& samples, Effort effort,
                                          bool& exhaustive) {
  // All of them stay in memory, and a longer search has not been seen to find more.
  const size_t count = affordableRuns(runtime.program(), std::min(effort, Effort::Full)) / 4;
  auto runs = heavyShapes(samples, count, exhaustive);
  for (size_t i = 0; i < count && !exhaustive; ++i) runs.push_back(&samples.lopsided());
  return runs;
}

}  // namespace

ReservedResult searchRegion(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort) {
  bool exhaustive = false;
  auto runs = regionShapes(runtime, samples, effort, exhaustive);
  return findRegion(runtime, std::move(runs), exhaustive, capacity, &samples);
}

bool regionHolds(const Runtime& runtime, ShapeSamples& samples, int64_t outsideBytes, int64_t regionBytes) {
  const auto process = runtime.start({.capacity = outsideBytes + regionBytes, .regionBytes = regionBytes});
  bool exhaustive = false;
  const auto runs = regionShapes(runtime, samples, Effort::Full, exhaustive);
  const SizedRun* tightest = runs.front();
  double mostStrain = 0;
  // After those, it climbs from the shape that came closest to failing.
  for (size_t i = 0; i < (exhaustive ? runs.size() : runs.size() * 3 / 2); ++i) {
    const SizedRun* run = i < runs.size() ? runs[i] : &samples.around(tightest->point, 0.25 * samples.fraction());
    const RunOutcome outcome = process->run(*run);
    if (outcome.oom) return false;
    if (outcome.strain > mostStrain) mostStrain = outcome.strain, tightest = run;
  }
  return true;
}

ReservedResult findRegion(const Runtime& runtime, std::vector<const SizedRun*> runs, bool exhaustive, int64_t capacity,
                          ShapeSamples* others) {
  const AllocationProgram& program = runtime.program();
  ReservedResult result{.exhaustive = exhaustive};
  std::vector<const SizedRun*> outgrowers;
  int64_t mostLive = 0;
  for (const SizedRun* run : runs) mostLive = std::max(mostLive, run->peakLiveBytes);
  const int64_t outside = program.weightBytes() + directBytes(program, runs);
  // A runtime's own limit, such as gpu_mem_limit, can rule out every size.
  constexpr int64_t kMostSlack = 64;
  const int64_t largest = std::min(capacity - outside, saturatingMul(mostLive + kMiB, kMostSlack));
  // With no room beside the region, a shape that outgrows it fails. That shape is tried first at the next size.
  const auto holds = [&](int64_t region) {
    const auto process = runtime.start({.capacity = outside + region, .regionBytes = region});
    ++result.ordersTried;
    result.order = {.regionBytes = region};
    for (auto run = runs.begin(); run != runs.end(); ++run) {
      ++result.runsTried;
      const RunOutcome outcome = process->run(**run);
      if (run == runs.begin() || outcome.oom) result.order = {{(*run)->point}, 0, region, {outcome}};
      if (!outcome.oom) continue;
      if (outgrowers.empty() || outgrowers.back() != *run) outgrowers.push_back(*run);
      std::rotate(runs.begin(), run, run + 1);
      return false;
    }
    return true;
  };
  const auto firstThatHolds = [&](int64_t region) {
    while (region <= largest && !holds(region)) region = growRegion(region, 64);
    return region;
  };
  int64_t region = growRegion(mostLive - program.weightBytes(), kInfinity);
  if (!result.exhaustive) {
    // Shapes that were not tried get a margin over the first size that holds. The likeliest to need more lie near those
    // that outgrew the last smaller sizes.
    region = growRegion(firstThatHolds(region), 50);
    for (size_t i = 0, count = runs.size() / 2; i < count && others != nullptr && !outgrowers.empty(); ++i) {
      const SizedRun* hard = outgrowers[outgrowers.size() - 1 - i % std::min<size_t>(outgrowers.size(), 4)];
      runs.insert(runs.begin(), &others->around(hard->point, 0.25 * others->fraction()));
    }
  }
  region = firstThatHolds(region);
  // Where every shape is known, the last step may be short of a full one.
  if (result.exhaustive && region > capacity - outside) {
    const int64_t rest = (capacity - outside) / 256 * 256;
    if (rest > 0 && holds(rest)) region = rest;
  }
  result.bytes = outside + region;
  result.fails = region > largest;
  result.order.regionBytes = region;
  return result;
}

}  // namespace memplan
