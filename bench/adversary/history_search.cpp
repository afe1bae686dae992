#include "bench/adversary/history_search.h"

#include "bench/adversary/explorer.h"
#include "bench/adversary/moves.h"

namespace memplan {
namespace {

/// Replays the worst order of a search that found no failure in the runtime's other variants, and keeps the worst.
void sweepVariants(const Runtime& runtime, const ProgramSizer& sizer, int64_t capacity, ReservedResult& result) {
  if (result.fails) return;
  std::vector<SizedRun> runs;
  for (const Point& shape : result.order.shapes) runs.push_back(sizer.at(shape));
  const size_t affordable = affordableRuns(runtime.program(), Effort::Full) / 4 / (runs.size() + 1) + 2;
  for (size_t variant = 0; variant < std::min(runtime.variantCount(), affordable) && !result.fails; ++variant) {
    const auto process = runtime.start({capacity, variant});
    RunOrder tried{.variant = variant};
    ++result.ordersTried;
    for (const SizedRun& run : runs)
      if (!result.tryRun(*process, run, tried)) break;
  }
}

}  // namespace

ReservedResult searchHistory(const Runtime& runtime, ShapeSource& source, const HistorySearch& search,
                             llvm::function_ref<ReservedResult(size_t runs)> plainOrders) {
  const auto goOn = [&](ReservedResult& result, size_t runs, bool limitsDecay) {
    Exploration exploration{search.capacity, runs, limitsDecay, {result.order}, search.stop};
    if (search.hint != nullptr) exploration.seeds.insert(exploration.seeds.begin(), *search.hint);
    if (runs > 0 && !result.fails) explore(runtime, source, exploration, result);
  };
  const bool leaks = runtime.decays(0) && !MoveMaker(runtime, source).hasOneLayout();
  // A leak has no bound, so without a limit a staircase would give no useful figure.
  const bool mayGrowOn = leaks && search.capacity == kInfinity;
  const size_t plainRuns = search.runs / (!canExplore(runtime) ? 1 : mayGrowOn ? 2 : 6);
  ReservedResult strict = plainOrders(plainRuns);
  goOn(strict, search.runs - plainRuns, /*limitsDecay=*/mayGrowOn);
  sweepVariants(runtime, source.sizer(), search.capacity, strict);
  strict.mayGrowOn = mayGrowOn;
  // A process that decay has filled lives on the gaps that are left, so it gets a longer look.
  strict.isFilledByDecay = leaks && !strict.fails && strict.bytes > search.capacity - search.capacity / 8;
  if (strict.isFilledByDecay) goOn(strict, 2 * search.runs, /*limitsDecay=*/false);
  if (!strict.fails || !strict.order.isLeak(runtime) || !search.isLeastBatch || !runtime.decaysInSomeVersions())
    return strict;

  // No batch and no device would do, and the user may well have another version. That calls for a warning.
  ReservedResult lenient;
  goOn(lenient, search.runs, /*limitsDecay=*/true);
  if (!lenient.fails) lenient.leak = std::move(strict.order);
  return lenient;
}

}  // namespace memplan
