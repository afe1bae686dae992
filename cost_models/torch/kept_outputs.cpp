#include "core/error.h"
#include "core/search.h"
#include "cost_models/runtime.h"

namespace memplan {

std::optional<int64_t> findFatalBatch(const Graph& graph, RuntimeOptions options, int capability, const Point& shape,
                                      int64_t capacity) {
  constexpr int64_t kEndless = int64_t{1} << 24;
  if (options.torch.keptBatches == 0 || !options.torch.gathersOutputs) return std::nullopt;
  const int64_t survived = lastPassing(kEndless, [&](int64_t batch) {
    options.torch.keptBatches = batch - 1;
    try {
      return !replayOrder(*loadRuntime(graph, options, capability), {capacity}, {shape}).fails();
    } catch (const Overflow&) {
      return false;
    }
  });
  return survived < kEndless ? std::optional(survived + 1) : std::nullopt;
}

}  // namespace memplan
