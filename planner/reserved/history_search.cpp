#include "planner/reserved/history_search.h"

#include "planner/reserved/explorer.h"
#include "planner/reserved/moves.h"

namespace memplan {

ReservedResult searchHistory(const Runtime& runtime, ShapeSource& source, const HistorySearch& search,
                             llvm::function_ref<ReservedResult(size_t runs)> plainOrders) {
  if (!canExplore(runtime)) return plainOrders(search.runs);
  const auto attempt = [&](bool limitsDecay) {
    const size_t plainRuns = search.runs / (limitsDecay && runtime.decays(0) ? 2 : 6);
    ReservedResult result = plainOrders(plainRuns);
    Exploration exploration{search.capacity, search.runs - plainRuns, limitsDecay, {result.order}, search.stop};
    if (search.hint != nullptr) exploration.seeds.insert(exploration.seeds.begin(), *search.hint);
    explore(runtime, source, exploration, result);
    return result;
  };
  // Decay has no bound, so without a limit there would be no figure.
  ReservedResult strict = attempt(/*limitsDecay=*/search.capacity == kInfinity);
  strict.mayGrowOn = search.capacity == kInfinity && runtime.decays(0) && !MoveMaker(runtime, source).hasOneLayout();
  if (!strict.fails || !strict.order.isLeak(runtime) || !search.isLeastBatch || !runtime.decaysInSomeVersions())
    return strict;
  // No device would do, and the user may well have another version. That is a warning, and no reason to refuse.
  ReservedResult lenient = attempt(/*limitsDecay=*/true);
  if (!lenient.fails) lenient.leak = std::move(strict.order);
  return lenient;
}

}  // namespace memplan
