#include "cost_models/ort/fit/ort_fit.h"

namespace memplan {

/// malloc keeps nothing, so only a pattern's block adds to what is live.
Fit fitWithoutArena(const OrtRuntime& runtime, const FitQuestion& question) {
  Fit fit;
  int64_t mostLive = 0;
  int64_t mostBlock = 0;
  for (const ShapeRange& range : question.ranges) {
    RunOrder twice = replayOrder(runtime, {}, {range.heaviest, range.heaviest});
    fit.runs += twice.shapes.size();
    mostLive = std::max(mostLive, twice.outcomes.front().peakReservedBytes);
    mostBlock =
        std::max(mostBlock, runtime.session().script->patternBlockBytes(runtime.sizer().distinctAt(range.heaviest)));
    const int64_t reserved = std::ranges::max(twice.outcomes, {}, &RunOutcome::peakReservedBytes).peakReservedBytes;
    if (reserved > fit.reservedBytes) fit.reservedBytes = reserved, fit.order = std::move(twice);
  }
  const PatternKeys* keys = runtime.patternKeys();
  if (keys != nullptr && keys->sharingIn(question.ranges) != PatternKeys::Sharing::None)
    fit.reservedBytes = std::max(fit.reservedBytes, saturatingAdd(mostLive, mostBlock));
  fit.leastCapacity = fit.reservedBytes;
  fit.holds = fit.reservedBytes <= question.capacity;
  return fit;
}

}  // namespace memplan
