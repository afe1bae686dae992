#include "core/search.h"

#include <algorithm>

namespace memplan {
namespace {

int64_t bisect(int64_t passing, int64_t failing, int64_t precision, llvm::function_ref<bool(int64_t)> passes) {
  while (failing - passing > precision) {
    const int64_t middle = passing + (failing - passing) / 2;
    (passes(middle) ? passing : failing) = middle;
  }
  return passing;
}

}  // namespace

int64_t lastPassing(int64_t count, llvm::function_ref<bool(int64_t)> passes) {
  return count == 0 || passes(count) ? count : bisect(0, count, 1, passes);
}

int64_t lastPassing(int64_t count, llvm::function_ref<bool(int64_t)> passesGlance,
                    llvm::function_ref<bool(int64_t)> passes, llvm::function_ref<void(int64_t, int64_t)> foresee) {
  constexpr int64_t kPrecision = 64;
  constexpr int64_t kFailuresAtOneStep = 5;
  int64_t tried = lastPassing(count, passesGlance);
  const int64_t precision = std::max<int64_t>(tried / kPrecision, 1);
  int64_t failing = tried + 1;
  // A failure is found early, while a pass takes the whole test. So the first steps down are short.
  for (int64_t step = precision, failures = 0; tried > 0 && !passes(tried);) {
    failing = tried;
    tried = std::max<int64_t>(tried - step, tried > 1 ? 1 : 0);
    if (++failures % kFailuresAtOneStep == 0) step *= 2;
    if (foresee && failures % 2 == 1 && tried > step) foresee(tried, tried - step);
  }
  return bisect(tried, failing, precision, passes);
}

}  // namespace memplan
