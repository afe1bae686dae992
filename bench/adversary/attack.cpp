#include "bench/adversary/attack.h"

namespace memplan::adversary {

bool Attack::tryRun(Process& process, const SizedRun& run, RunOrder& tried) {
  ++runsTried;
  tried.shapes.push_back(run.point);
  const RunOutcome& outcome = tried.outcomes.emplace_back(process.run(run));
  if (!outcome.oom && outcome.peakReservedBytes <= bytes && !order.shapes.empty()) return true;
  bytes = std::max(bytes, outcome.peakReservedBytes);
  order = tried;
  fails = outcome.oom;
  return !outcome.oom;
}

size_t affordableRuns(const AllocationProgram& program, size_t effort) {
  constexpr size_t kReplayedEvents = 2'500'000;
  // A search of under 900 runs misses common failures, so a large model may take three times as long.
  const size_t usual = kReplayedEvents / (program.events.size() + 1);
  return effort * std::clamp<size_t>(usual, std::clamp<size_t>(3 * usual, 48, 900), 6000);
}

Attack attackRegion(const Target& runtime, ShapeSource& source, const ProcessSetup& setup, size_t effort) {
  constexpr size_t kRunsInOneClimb = 400;
  const auto process = runtime.start(setup);
  Attack attack;
  Point tightest = source.worstShape();
  double mostStrain = 0;
  for (const size_t runs = affordableRuns(runtime.program(), effort); attack.runsTried < runs && !attack.fails;) {
    if (++attack.runsTried % kRunsInOneClimb == 0) mostStrain = 0;
    if (attack.runsTried == runs / 2) source.varyWorkspace();
    const Point shape = attack.runsTried == 1 ? tightest
                        : source.chance(0.4)  ? source.nudged(tightest, 0.25 * source.fraction())
                        : source.chance(0.6)  ? source.heavyShape()
                                              : source.withBatch(source.anyShape(), kInfinity);
    source.trim();
    const RunOutcome outcome = process->run(source.sized(shape));
    if (outcome.oom || outcome.peakReservedBytes > attack.bytes) attack.order.shapes.push_back(shape);
    attack.bytes = std::max(attack.bytes, outcome.peakReservedBytes);
    attack.fails = outcome.oom;
    if (outcome.strain > mostStrain) mostStrain = outcome.strain, tightest = shape;
  }
  return attack;
}

}  // namespace memplan::adversary
