#include "bench/adversary/history_search.h"

#include "bench/adversary/explorer.h"

namespace memplan::adversary {
namespace {

/// Replays the worst order of a search that found no failure in the runtime's other variants.
void sweepVariants(const Target& runtime, ShapeSource& source, int64_t capacity, Attack& result) {
  const std::vector<Point> shapes = result.order.shapes;
  for (size_t variant = 0; variant < runtime.variantCount() && !result.fails; ++variant) {
    const auto process = runtime.start({capacity, variant});
    RunOrder tried{.variant = variant};
    for (const Point& shape : shapes)
      if (!result.tryRun(*process, source.sized(shape), tried)) break;
  }
}

}  // namespace

Attack searchHistory(const Target& runtime, ShapeSource& source, int64_t capacity, size_t runs,
                     llvm::function_ref<Attack(size_t runs)> plainOrders) {
  constexpr size_t kPlainShare = 6;
  const size_t plainRuns = runtime.isTransparent() ? runs / kPlainShare : runs;
  Attack result = plainOrders(plainRuns);
  explore(runtime, source, {capacity, runs - plainRuns, result.order}, result);
  sweepVariants(runtime, source, capacity, result);
  return result;
}

}  // namespace memplan::adversary
