#include "planner/simulate.h"

#include <map>

#include "planner/reserved/reserved_search.h"

namespace memplan {
namespace {

int64_t regionFor(const Runtime& runtime, const ProgramSizer& sizer, const std::vector<Point>& shapes) {
  std::map<Point, SizedRun> distinct;
  std::vector<const SizedRun*> runs;
  for (const Point& shape : shapes) {
    if (!distinct.contains(shape)) runs.push_back(&distinct.emplace(shape, sizer.at(shape)).first->second);
  }
  return findRegion(runtime, std::move(runs), /*exhaustive=*/true, kInfinity).order.regionBytes;
}

}  // namespace

Simulation simulate(const Runtime& runtime, const std::vector<Point>& shapes, int64_t capacity,
                    std::optional<int64_t> regionBytes) {
  const ProgramSizer sizer(runtime.program());
  if (!regionBytes && runtime.wantsRegion() && !shapes.empty()) regionBytes = regionFor(runtime, sizer, shapes);
  Simulation simulation{.regionBytes = regionBytes.value_or(0)};
  std::vector<std::unique_ptr<Process>> processes;
  for (size_t variant = 0; variant < runtime.variantCount(); ++variant) {
    processes.push_back(runtime.start({capacity, variant, simulation.regionBytes}));
  }
  for (const Point& shape : shapes) {
    const SizedRun sized = sizer.at(shape);
    SimulatedRun run{shape, sized.peakLiveBytes, sized.peakEvent, {.reservedBytes = -1}, kInfinity};
    size_t failures = 0;
    int64_t most = 0;
    for (const auto& process : processes) {
      const RunOutcome outcome = process->run(sized);
      failures += outcome.oom ? 1 : 0;
      most = std::max(most, outcome.reservedBytes);
      run.reservedLowBytes = std::min(run.reservedLowBytes, outcome.reservedBytes);
      if (std::pair(outcome.oom, outcome.reservedBytes) > std::pair(run.outcome.oom, run.outcome.reservedBytes)) {
        run.outcome = outcome;
      }
    }
    run.outcome.reservedBytes = most;
    run.failsSometimes = failures > 0 && failures < processes.size();
    simulation.runs.push_back(std::move(run));
  }
  return simulation;
}

}  // namespace memplan
