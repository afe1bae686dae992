#include "cost_models/torch/optimizers.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

// SGD with momentum nearly always has weight decay, which takes a temporary.
constexpr OptimizerCost kOptimizers[] = {
    {"sgd", 0, 0, true, 1},         {"sgd-momentum", 1, 1, true, 2},
    {"adam", 2, 1, true},           {"adamw", 2, 1, true},
    {"amsgrad", 3, 1, true},        {"adadelta", 2, 2},
    {"adagrad", 1, 2, false, 2},    {"rmsprop", 1, 1},
    {"sparseadam", 2, 1, false, 5},
};

}  // namespace

std::vector<std::string> optimizerNames() {
  std::vector<std::string> names;
  for (const OptimizerCost& optimizer : kOptimizers) names.emplace_back(optimizer.name);
  return names;
}

const OptimizerCost& findOptimizer(std::string_view name) {
  for (const OptimizerCost& optimizer : kOptimizers)
    if (optimizer.name == lowercase(name)) return optimizer;
  throw BadInput(fmt::format("--optimizer: {} is unknown; use one of {}{}", quote(name), join(optimizerNames(), ", "),
                             suggestion(name, optimizerNames())));
}

}  // namespace memplan
