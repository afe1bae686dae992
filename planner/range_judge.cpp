#include "planner/range_judge.h"

#include "core/error.h"

namespace memplan {

std::optional<RangeNeeds> RangeJudge::judge(const Domain& part, int64_t capacity, Effort effort, const RunOrder* hint) {
  constexpr size_t kQuickBoxes = 64;
  auto live = prover_.prove(part, effort == Effort::Full ? limits::kProofBoxes : kQuickBoxes);
  if (!live) return std::nullopt;
  RangeNeeds needs{.live = std::move(*live)};
  if (capacity == kInfinity && needs.live.bytes > limits::kBytes) throw Overflow();
  // Where the proof is open, some shape may have this much more than any that the search knows.
  const int64_t unseen = effort == Effort::Full ? needs.live.bytes - needs.live.witnessBytes : 0;
  if (needs.live.witnessBytes + unseen > std::min(capacity, limits::kBytes)) return needs;
  ShapeSamples samples(part, needs.live.witness, sizer_);
  needs.reserved = searchReserved(runtime_, samples, capacity == kInfinity ? capacity : capacity - unseen,
                                  effort == Effort::Full ? fullEffort_ : effort, hint);
  needs.reserved.bytes = std::max(needs.reserved.bytes, needs.live.witnessBytes) + unseen;
  needs.fits = !needs.reserved.fails;
  return needs;
}

RangeJudge::Limit RangeJudge::largestThatFits(const IntSet& values, llvm::function_ref<Domain(int64_t)> partUpTo,
                                              int64_t capacity) {
  Limit limit;
  // Counts of values: the first `fitting` are taken to fit, and the first `failing` are known not to.
  int64_t fitting = 0;
  int64_t failing = values.count() + 1;
  const auto probe = [&](int64_t count, Effort effort) {
    const bool hasHint = limit.beyond && !limit.beyond->reserved.order.shapes.empty();
    auto needs =
        judge(partUpTo(values.nth(count - 1)), capacity, effort, hasHint ? &limit.beyond->reserved.order : nullptr);
    const bool fits = !needs || needs->fits;
    (fits ? fitting : failing) = count;
    if (!fits || effort == Effort::Full) (fits ? limit.needs : limit.beyond) = std::move(needs);
    return fits;
  };
  const auto bisect = [&](Effort effort) {
    while (failing - fitting > 1) probe(fitting + (failing - fitting) / 2, effort);
  };
  // A quick search finds most failures, and one that it finds is real. Only the answer needs the full search.
  bisect(Effort::Quick);
  int64_t step = 1;
  for (fitting = 0; failing > 1 && !probe(std::max<int64_t>(failing - step, 1), Effort::Full);) {
    step = std::max(2 * step, failing / 32);
  }
  bisect(Effort::Full);
  if (fitting > 0 && limit.needs) limit.value = values.nth(fitting - 1);
  return limit;
}

}  // namespace memplan
