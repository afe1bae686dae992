#include "planner/simulate.h"

#include <set>

namespace memplan {
namespace {

int64_t regionFor(const Runtime& runtime, const std::vector<Point>& shapes) {
  FitQuestion question;
  for (const Point& shape : std::set(shapes.begin(), shapes.end())) {
    ShapeRange& range = question.ranges.emplace_back(ShapeRange{.heaviest = shape});
    for (const int64_t size : shape) range.domain.dimensions.push_back({.values = IntSet(Interval::of(size))});
  }
  return runtime.fit(question).regionBytes;
}

}  // namespace

Simulation simulate(const Runtime& runtime, const std::vector<Point>& shapes, int64_t capacity,
                    std::optional<int64_t> regionBytes) {
  const ProgramSizer& sizer = runtime.sizer();
  if (!regionBytes && runtime.facts().presizesRegion && !shapes.empty()) regionBytes = regionFor(runtime, shapes);
  Simulation simulation{.regionBytes = regionBytes.value_or(0)};
  std::vector<std::unique_ptr<Process>> processes;
  for (size_t variant = 0; variant < runtime.facts().variants.size(); ++variant) {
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
