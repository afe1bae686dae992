#include "cost_models/torch/optimizers.h"

#include <fmt/core.h>

#include <numeric>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

// SGD with momentum nearly always has weight decay, which takes a temporary.
constexpr OptimizerCost kOptimizers[] = {
    {"sgd", 0, 0, true, 1},
    {"sgd-momentum", 1, 1, true, 2},
    {"adam", 2, 1, true},
    {"adamw", 2, 1, true},
    {"amsgrad", 3, 1, true},
    {"adadelta", 2, 2},
    {"adagrad", 1, 2, false, 2},
    {"rmsprop", 1, 1},
    {"sparseadam", 2, 1, false, 5},
    {.name = "adamw-8bit", .state = 2, .form = OptimizerCost::Form::EightBit},
    {.name = "paged-adamw", .state = 2, .form = OptimizerCost::Form::Float32, .isPaged = true},
    {.name = "paged-adamw-8bit", .state = 2, .form = OptimizerCost::Form::EightBit, .isPaged = true},
    {.name = "adafactor", .state = 1, .form = OptimizerCost::Form::Factored},
};

// Those of bitsandbytes.
constexpr int64_t kLeastEightBitElements = 4096;
constexpr int64_t kLeastPagedElements = 100'000;
constexpr int64_t kElementsPerScale = 256;
constexpr int64_t kFloatBytes = 4;

int64_t elementsOf(const Parameter& parameter) {
  return std::accumulate(parameter.shape.begin(), parameter.shape.end(), int64_t{1}, std::multiplies());
}

std::string withoutSpelling(std::string_view name) {
  std::string plain = lowercase(name);
  for (const std::string_view part : {"-", "_", "bnb", "32bit", "torch"})
    for (size_t at = plain.find(part); at != std::string::npos; at = plain.find(part)) plain.erase(at, part.size());
  return plain;
}

}  // namespace

std::vector<int64_t> OptimizerCost::stateOf(const Parameter& parameter) const {
  const int64_t elements = elementsOf(parameter);
  if (form == Form::EightBit && elements >= kLeastEightBitElements) {
    const int64_t scales = roundUp(elements, kElementsPerScale) / kElementsPerScale * kFloatBytes;
    return {elements, elements, scales, scales};
  }
  if (form == Form::Factored && parameter.shape.size() >= 2 && elements > 0)
    return {elements / parameter.shape.back() * kFloatBytes, elements / parameter.shape.end()[-2] * kFloatBytes};
  return std::vector(static_cast<size_t>(state),
                     form == Form::LikeParameter ? parameter.bytes : elements * kFloatBytes);
}

bool OptimizerCost::pages(const Parameter& parameter) const {
  return isPaged && elementsOf(parameter) >= kLeastPagedElements;
}

std::vector<int64_t> OptimizerCost::ownTemporariesOf(const Parameter& parameter) const {
  if (form != Form::Factored) return {};
  // Two forms of the update and the one before it, and float32 copies of a narrower parameter and its gradient.
  const int64_t bytes = elementsOf(parameter) * kFloatBytes;
  return std::vector(size_t{bytes > parameter.bytes ? 5U : 3U}, bytes);
}

std::vector<std::string> optimizerNames() {
  std::vector<std::string> names;
  for (const OptimizerCost& optimizer : kOptimizers) names.emplace_back(optimizer.name);
  return names;
}

const OptimizerCost& findOptimizer(std::string_view name) {
  for (const OptimizerCost& optimizer : kOptimizers)
    if (withoutSpelling(optimizer.name) == withoutSpelling(name)) return optimizer;
  throw BadInput(fmt::format("--optimizer: {} is unknown; use one of {}{}", quote(name), join(optimizerNames(), ", "),
                             suggestion(name, optimizerNames())));
}

}  // namespace memplan
