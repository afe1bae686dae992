#include <fmt/core.h>

#include "core/limits.h"

#include "cost_models/ort/fit/arena_walk.h"
#include "cost_models/ort/fit/ort_fit.h"
#include "cost_models/ort/fit/trial_runs.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {
namespace {

/// Times what the runs themselves reserve.
constexpr int64_t kLeakWorthNaming = 2;

/// Memory that each shape can leave unusable for larger ones. Shapes that grow in small steps add it all up, and no
/// grid of shapes would show that.
struct Leak {
  int64_t bytes = 0;
  bool ofBlocks = false;  ///< Memory patterns' blocks are part of it.
  std::string cause;
};

/// The sum of `bytesOf` over the shapes, or over the `most` heaviest of them.
int64_t sumOverShapes(const std::vector<ShapeRange>& ranges, int64_t most,
                      llvm::function_ref<int64_t(const Point&)> bytesOf) {
  constexpr int64_t kSampled = 32;
  int64_t total = 0;
  int64_t heaviest = 0;
  for (const ShapeRange& range : ranges) {
    const ShapeSet shapes(range.domain);
    const int64_t count = shapes.combinations();
    const int64_t top = bytesOf(range.heaviest);
    heaviest = std::max(heaviest, top);
    // Each stretch of batches counts at its top, with the other dimensions at their heaviest.
    const auto batch = range.domain.find(AxisRole::Batch);
    const IntSet batches = batch ? range.domain.dimensions[*batch].values : IntSet(Interval::of(1));
    const int64_t stretches = range.domain.constraints.empty() ? std::min(batches.count(), kSampled) : 1;
    for (int64_t stretch = 1; stretch <= stretches; ++stretch) {
      Point shape = range.heaviest;
      if (stretch < stretches) shape[*batch] = batches.nth(batches.count() * stretch / stretches);
      total = saturatingAdd(total, saturatingMul(bytesOf(shape), (count - 1) / stretches + 1));
    }
  }
  return std::min(total, saturatingMul(heaviest, most));
}

std::optional<Leak> findLeak(const OrtRuntime& runtime, const std::vector<ShapeRange>& ranges) {
  const SessionModel& session = runtime.session();
  const PatternKeys* keys = runtime.patternKeys();
  const bool regionsAreExact = session.settings.arena.strategy == ExtendStrategy::SameAsRequested;
  // One key has one block, so nothing piles up.
  const bool blocksLeak =
      session.blockKeepsTag && keys != nullptr && keys->sharingIn(ranges) != PatternKeys::Sharing::OneKey;
  if (session.settings.shrinksAfterRun || !(regionsAreExact || blocksLeak) || listShapes(ranges, 1))
    return std::nullopt;

  TrialRuns trials(runtime);
  const auto sizesAt = [&](const Point& shape) { return trials.requestsFor(runtime.sizer().distinctAt(shape)); };
  const auto blockAt = [&](const Point& shape) {
    return keys != nullptr ? session.script->patternBlockBytes(sizesAt(shape)) : 0;
  };
  if (regionsAreExact) {
    const auto regionsAt = [&](const Point& shape) {
      Arena arena({.strategy = ExtendStrategy::SameAsRequested});
      trials.run(arena, sizesAt(shape), {});
      return saturatingAdd(arena.heldBytes(), blockAt(shape));
    };
    return Leak{sumOverShapes(ranges, kInfinity, regionsAt), blocksLeak,
                "under kSameAsRequested each larger shape takes new regions, and the old ones stay; --tuned or --set "
                "memory.enable_memory_arena_shrinkage=" +
                    std::string(session.settings.cuda ? "gpu:0" : "cpu:0") + " cures that"};
  }
  // A block spoils a region of up to twice its size; or one that runs were using, which they must then replace.
  constexpr int64_t kRegionsPerBlock = 2;
  int64_t spoiled = 0;
  for (const ShapeRange& range : ranges) spoiled = std::max(spoiled, trials.liveBytes(sizesAt(range.heaviest)));
  return Leak{
      saturatingMul(saturatingAdd(sumOverShapes(ranges, keys->countIn(ranges), blockAt), spoiled), kRegionsPerBlock),
      blocksLeak,
      fmt::format("versions 1.{} to 1.{} leak a memory pattern's block for each larger shape; --set "
                  "enable_mem_pattern=0 or --tuned cures that",
                  kFirstLeakingOrtMinor, kLastLeakingOrtMinor)};
}

RunOrder replayWay(const OrtRuntime& runtime, const FitQuestion& question, WalkResult walk) {
  // The walk lets a run meet a block that only its neighbour could have recorded, so the heaviest shapes follow.
  if (!walk.holds || walk.shapes.empty())
    for (const ShapeRange& range : question.ranges) walk.shapes.insert(walk.shapes.end(), 2, range.heaviest);
  return replayOrder(runtime, {question.capacity, walk.variant}, std::move(walk.shapes));
}

RunOrder findRealFailure(const OrtRuntime& runtime, const FitQuestion& question, const WalkResult& failed) {
  if (RunOrder order = replayWay(runtime, question, failed); order.fails()) return order;
  const WalkResult plain =
      walkArena(runtime, {question.ranges, question.capacity, FitQuestion::kGlance}, {.isCautious = false});
  RunOrder order = plain.holds ? RunOrder() : replayWay(runtime, question, plain);
  return order.fails() ? order : RunOrder();
}

Fit fitByWalk(const OrtRuntime& runtime, const FitQuestion& question, bool blocksLeak) {
  const WalkResult walk = walkArena(runtime, question, {.blocksLeak = blocksLeak});
  Fit fit{.holds = walk.holds, .method = Fit::Method::States, .states = walk.states, .runs = walk.runs};
  fit.reservedBytes = walk.reservedBytes;
  if (question.isGlance()) return fit;
  fit.order = walk.holds ? replayWay(runtime, question, walk) : findRealFailure(runtime, question, walk);
  // That replay has every small buffer, and has the last word.
  fit.holds = fit.holds && !fit.order.fails();
  for (const RunOutcome& outcome : fit.order.outcomes)
    fit.reservedBytes = std::max(fit.reservedBytes, outcome.peakReservedBytes);
  return fit;
}

}  // namespace

Fit fitInGrowingArena(const OrtRuntime& runtime, const FitQuestion& question) {
  const std::optional<Leak> leak = findLeak(runtime, question.ranges);
  if (!leak) return fitByWalk(runtime, question, /*blocksLeak=*/false);

  // The heaviest shapes must hold beside all that can have leaked.
  FitQuestion heaviest{.effort = question.effort};
  for (ShapeRange range : question.ranges) {
    const bool walksAll = runtime.session().settings.arena.strategy == ExtendStrategy::NextPowerOfTwo;
    for (size_t i = 0; i < range.heaviest.size() && !walksAll; ++i)
      range.domain = range.domain.within(i, Interval::of(range.heaviest[i]));
    heaviest.ranges.push_back(std::move(range));
  }
  const int64_t memory = std::min({question.capacity, runtime.session().settings.arena.limit, limits::kBytes});
  Fit fit{.method = Fit::Method::States};
  if (leak->bytes < memory) {
    heaviest.capacity = question.capacity == kInfinity && memory == limits::kBytes ? kInfinity : memory - leak->bytes;
    fit = fitByWalk(runtime, heaviest, leak->ofBlocks);
    if (fit.holds && leak->bytes > kLeakWorthNaming * fit.reservedBytes) fit.cause = leak->cause;
    fit.reservedBytes += leak->bytes;
  }
  if (fit.holds || question.isGlance()) return fit;
  // It failed in less than the capacity, so its order may well hold in all of it.
  fit.order = {};
  heaviest.capacity = question.capacity;
  heaviest.effort = FitQuestion::kGlance;
  if (fitByWalk(runtime, heaviest, leak->ofBlocks).holds) fit.cause = leak->cause;
  return fit;
}

}  // namespace memplan
