#include "planner/judge.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/parallel.h"
#include "core/progress.h"
#include "core/search.h"
#include "core/shape_set.h"

namespace memplan {
namespace {

std::vector<Expr> breachesOf(const AllocationProgram& program) {
  std::vector<Expr> breaches;
  breaches.reserve(program.limits.size());
  for (const Requirement& limit : program.limits) breaches.push_back(logicalNot(limit.condition));
  return breaches;
}

std::vector<int64_t> keyOf(const std::vector<Domain>& parts, int64_t capacity, int effort) {
  std::vector<int64_t> key = {capacity, effort};
  for (const Domain& part : parts)
    for (const Interval range : part.box()) key.insert(key.end(), {range.lo, range.hi});
  return key;
}

}  // namespace

Judge::Judge(std::shared_ptr<const Runtime> runtime, const Domain& accepted, int effort)
    : runtime_(std::move(runtime)),
      effort_(effort),
      prover_(runtime_->program(), runtime_->sizer(), accepted),
      breaches_(breachesOf(runtime_->program())),
      anyBreach_(breaches_) {}

const Answer& Judge::ask(const std::vector<Domain>& parts, int64_t capacity, int effort) {
  std::vector<int64_t> key = keyOf(parts, capacity, effort);
  if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  return answers_.emplace(std::move(key), complete(draft(parts, capacity, effort))).first->second;
}

void Judge::askTogether(const std::vector<std::vector<Domain>>& questions, int64_t capacity) {
  std::vector<std::pair<std::vector<int64_t>, Draft>> open;
  for (const std::vector<Domain>& parts : questions)
    if (auto key = keyOf(parts, capacity, effort_); !answers_.contains(key))
      open.emplace_back(std::move(key), draft(parts, capacity, effort_));
  std::vector<Answer> answers(open.size());
  forEachInParallel(open.size(), [&](size_t i) { answers[i] = complete(std::move(open[i].second)); });
  for (size_t i = 0; i < open.size(); ++i) answers_.emplace(std::move(open[i].first), std::move(answers[i]));
}

Judge::Draft Judge::draft(const std::vector<Domain>& parts, int64_t capacity, int effort) {
  constexpr size_t kGlanceBoxes = 64;
  FitQuestion question{.capacity = capacity, .effort = effort};
  Draft draft;
  for (const Domain& part : parts) {
    auto live = prover_.prove(part, question.isGlance() ? kGlanceBoxes : limits::kProofBoxes);
    if (!live) continue;
    if (capacity == kInfinity && live->bytes > limits::kBytes) throw Overflow();
    draft.witnessedBytes = std::max(draft.witnessedBytes, live->witnessBytes);
    if (!question.isGlance()) draft.unseenBytes = std::max(draft.unseenBytes, live->bytes - live->witnessBytes);
    question.ranges.push_back({part, live->witness});
    draft.answer.live.push_back(std::move(*live));
  }
  if (question.ranges.empty()) return {.answer = {.verdict = Verdict::Fits}};
  for (size_t i = 0; i < question.ranges.size() && !draft.answer.refusal; ++i)
    draft.answer.refusal = findRefusal(question.ranges[i]);
  if (draft.answer.refusal || draft.witnessedBytes > std::min(capacity, limits::kBytes)) return draft;

  showProgress(fmt::format("judging shapes up to {}", parts.back().format(question.ranges.back().heaviest)));
  draft.question = std::move(question);
  return draft;
}

Answer Judge::complete(Draft draft) const {
  Answer answer = std::move(draft.answer);
  if (!draft.question) return answer;
  const int64_t unseen = draft.unseenBytes;
  FitQuestion tighter = *draft.question;
  if (tighter.capacity != kInfinity) tighter.capacity -= unseen;
  if (draft.witnessedBytes <= tighter.capacity) answer.fit = runtime_->fit(tighter);
  if (answer.fit.holds) {
    answer.verdict = Verdict::Fits;
    answer.fit.reservedBytes = std::max(answer.fit.reservedBytes, draft.witnessedBytes) + unseen;
    if (answer.fit.leastCapacity) *answer.fit.leastCapacity += unseen;
  } else if (unseen > 0 && runtime_->fit(*draft.question).holds) {
    answer.verdict = Verdict::Undecided;
  }
  return answer;
}

std::optional<Refusal> Judge::findRefusal(const ShapeRange& range) const {
  if (breaches_.empty()) return std::nullopt;
  const std::vector<Requirement>& kernelLimits = runtime_->program().limits;
  const std::vector<int64_t> atHeaviest = anyBreach_.at(range.heaviest);
  if (const auto first = std::ranges::find(atHeaviest, 1); first != atHeaviest.end())
    return Refusal{kernelLimits[first - atHeaviest.begin()], range.heaviest};
  const Box box = range.domain.box();
  const std::vector<Interval> anywhere = anyBreach_.over(box);
  for (size_t i = 0; i < breaches_.size(); ++i) {
    if (anywhere[i].hi == 0) continue;
    Domain broken = range.domain;
    broken.constraints.push_back(breaches_[i]);
    size_t tries = limits::kProofBoxes;
    const auto shape = ShapeSet(broken).findIn(box, tries);
    // A breach that cannot be ruled out counts.
    if (shape || tries == 0) return Refusal{kernelLimits[i], shape.value_or(range.heaviest)};
  }
  return std::nullopt;
}

int64_t Judge::largest(const IntSet& values, llvm::function_ref<std::vector<Domain>(int64_t)> partsUpTo,
                       int64_t capacity) {
  const int64_t count = lastPassing(
      values.count(), [&](int64_t tried) { return glance(partsUpTo(values.nth(tried - 1)), capacity); },
      [&](int64_t tried) { return ask(partsUpTo(values.nth(tried - 1)), capacity).fits(); },
      [&](int64_t first, int64_t second) {
        askTogether({partsUpTo(values.nth(first - 1)), partsUpTo(values.nth(second - 1))}, capacity);
      });
  if (count == 0) return 0;
  const int64_t value = values.nth(count - 1);
  return ask(partsUpTo(value), capacity).live.empty() ? 0 : value;
}

}  // namespace memplan
