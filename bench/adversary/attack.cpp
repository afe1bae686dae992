#include "bench/adversary/attack.h"

#include <llvm/ADT/STLExtras.h>

namespace memplan {
namespace {

ReservedResult searchShapes(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort) {
  constexpr size_t kMostShapes = 24;
  ReservedResult result;
  const size_t count = effort == Effort::Quick ? 1 : std::min(affordableRuns(runtime.program(), effort), kMostShapes);
  for (const SizedRun* run : heavyShapes(samples, count, result.exhaustive)) {
    RunOrder tried;
    ++result.ordersTried;
    if (!result.tryRun(*runtime.start({.capacity = capacity}), *run, tried)) break;
  }
  return result;
}

}  // namespace

bool ReservedResult::tryRun(Process& process, const SizedRun& run, RunOrder& tried) {
  ++runsTried;
  tried.shapes.push_back(run.point);
  const RunOutcome& outcome = tried.outcomes.emplace_back(process.run(run));
  if (!outcome.oom && outcome.peakReservedBytes <= bytes && !order.shapes.empty()) return true;
  bytes = std::max(bytes, outcome.peakReservedBytes);
  order = tried;
  fails = outcome.oom;
  return !outcome.oom;
}

size_t affordableRuns(const AllocationProgram& program, Effort effort) {
  constexpr size_t kReplayedEvents = 2'500'000;
  // A search of under 900 runs misses common failures, so a large model may take three times as long.
  const size_t usual = kReplayedEvents / (program.events.size() + 1);
  const size_t runs = std::clamp<size_t>(usual, std::clamp<size_t>(3 * usual, 48, 900), 6000);
  return effort == Effort::Quick ? std::min<size_t>(runs / 4, 48) : runs * effort.percent / 100;
}

std::vector<const SizedRun*> heavyShapes(ShapeSamples& samples, size_t count, bool& exhaustive) {
  const auto all = samples.all(count);
  exhaustive = all.has_value();
  std::vector<const SizedRun*> runs = all.value_or(std::vector{&samples.worst()});
  constexpr double kShares[] = {0.02, 0.05, 0.1, 0.1, 0.2, 0.2, 0.4, 1};
  for (size_t i = 1; i < count && !exhaustive; ++i) runs.push_back(&samples.draw(kShares[i % std::size(kShares)]));
  llvm::sort(runs, [](const SizedRun* a, const SizedRun* b) {
    return std::tie(a->peakLiveBytes, a->point) > std::tie(b->peakLiveBytes, b->point);
  });
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
  return runs;
}

ReservedResult searchReserved(const Runtime& runtime, ShapeSamples& samples, int64_t capacity, Effort effort,
                              const RunOrder* hint) {
  if (runtime.wantsRegion()) return searchRegion(runtime, samples, capacity, effort);
  if (runtime.hasHistory()) return searchOrders(runtime, samples, capacity, effort, hint);
  return searchShapes(runtime, samples, capacity, effort);
}

void replayOrder(const Runtime& runtime, const ProgramSizer& sizer, int64_t capacity, RunOrder& order) {
  const auto process = runtime.start({capacity, order.variant, order.regionBytes});
  order.outcomes.clear();
  for (const Point& shape : order.shapes) {
    if (order.outcomes.emplace_back(process->run(sizer.at(shape))).oom) break;
  }
  order.shapes.resize(order.outcomes.size());
}

}  // namespace memplan
