#include "cost_models/ideal/ideal_runtime.h"

#include "cost_models/ideal/schedule.h"
#include "cost_models/packing/packed_runtime.h"

namespace memplan {
namespace {

class IdealRuntime final : public PackedRuntime {
 public:
  IdealRuntime(const Graph& graph, const RuntimeOptions& options)
      : PackedRuntime(scheduleInOrder(graph, separateStorage(graph)), options, {}) {
    facts_.name = "an ideal runtime";
    facts_.description = facts_.name + " (the graph as written)";
    facts_.caveats = {"No real runtime allocates like this; plan a deployment with the --runtime that it uses."};
  }
};

}  // namespace

std::unique_ptr<Runtime> loadIdealRuntime(const Graph& graph, const RuntimeOptions& options) {
  return std::make_unique<IdealRuntime>(graph, options);
}

}  // namespace memplan
