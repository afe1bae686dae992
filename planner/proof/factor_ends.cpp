#include "planner/proof/factor_ends.h"

#include <fmt/format.h>

#include "core/expr_node.h"
#include "core/limits.h"
#include "planner/solver/smt_text.h"

namespace memplan {
namespace {

/// Past any of these, each about a second's work, boxes are split further instead.
constexpr size_t kMostSolverQuestions = 200;
constexpr uint64_t kMostSolverSteps = Solver::kDefaultSteps;
constexpr int64_t kMostValuesTried = 4'000'000;

std::vector<Expr> formulasOf(const std::vector<Factor>& factors) {
  std::vector<Expr> formulas;
  formulas.reserve(factors.size());
  for (const Factor& factor : factors) formulas.push_back(factor.expr);
  return formulas;
}

}  // namespace

FactorEnds::FactorEnds(const std::vector<Factor>& factors, Solver& solver)
    : factors_(factors), solver_(solver), evaluator_(formulasOf(factors)) {}

std::vector<Interval> FactorEnds::over(const Box& box) {
  std::vector<Interval> ends = evaluator_.over(box);
  for (size_t i = 0; i < ends.size(); ++i) {
    const Factor& factor = factors_[i];
    const ExprNode& node = *factor.expr.node();
    if (!factor.linear || !node.table.empty() || node.op == Op::Symbol || ends[i].isPoint()) continue;
    const Interval range = box[node.onlySymbol];
    const auto [entry, isNew] = tightened_.try_emplace({i, range.lo, range.hi}, ends[i]);
    if (isNew && factor.needsLow) entry->second.lo = -tighten(factor.expr, range, -1, -ends[i].lo);
    if (isNew && factor.needsHigh) entry->second.hi = tighten(factor.expr, range, 1, ends[i].hi);
    ends[i] = entry->second;
  }
  return ends;
}

/// The greatest value of sign * factor: the best one known, raised until the solver finds none greater.
int64_t FactorEnds::tighten(Expr factor, Interval range, int64_t sign, int64_t loose) {
  constexpr int kRounds = 6;
  const int dimension = factor.node()->onlySymbol;
  const Evaluator evaluator(factor);
  const auto valueAt = [&](int64_t size) { return sign * evaluator.at(Point(dimension + 1, size)).front(); };
  int64_t best = std::max(valueAt(range.lo), valueAt(range.hi));
  // Remainders, which the solver is slow on, repeat: their ends turn up early, or the range is soon gone through.
  const int64_t tries = std::min({range.count(), limits::kTabulatedRange, kMostValuesTried - valuesTried_});
  for (int64_t i = 0; i < tries && best < loose; ++i, ++valuesTried_) best = std::max(best, valueAt(range.hi - i));
  if (tries == range.count()) return best;
  const auto mayAsk = [&] {
    return solver_.questionCount() < kMostSolverQuestions && solver_.stepsTaken() < kMostSolverSteps;
  };
  for (int round = 0; best < loose && round < kRounds && mayAsk(); ++round) {
    const std::string variable = fmt::format("d{}", dimension);
    const SmtTerms terms(factor, "d");
    const std::string exceeds = fmt::format("({} {} {})", sign > 0 ? ">" : "<", terms[factor], smtNumber(sign * best));
    const SolverAnswer answer =
        solver_.check({variable}, fmt::format("(and {} {})", smtWithin(variable, range), terms.bind(exceeds)));
    if (answer.kind == SolverAnswer::Kind::Impossible) return best;
    if (answer.kind == SolverAnswer::Kind::Unknown) break;
    best = valueAt(answer.values.front());
  }
  return loose;
}

std::optional<Lemma> FactorEnds::lemma(const Box& box, size_t dimension) {
  const std::vector<Interval> ends = over(box);
  std::vector<size_t> own;
  std::vector<Expr> formulas;
  for (size_t i = 0; i < factors_.size(); ++i) {
    const Factor& factor = factors_[i];
    if (!factor.linear || factor.expr.node()->onlySymbol != static_cast<int>(dimension)) continue;
    if (!factor.needsLow && !factor.needsHigh) continue;
    own.push_back(i);
    formulas.push_back(factor.expr);
  }
  if (own.empty()) return std::nullopt;
  const SmtTerms terms(formulas, "d");
  std::vector<std::string> escapes;
  for (const size_t i : own) {
    const std::string term = terms[factors_[i].expr];
    if (factors_[i].needsLow) escapes.push_back(fmt::format("(< {} {})", term, smtNumber(ends[i].lo)));
    if (factors_[i].needsHigh) escapes.push_back(fmt::format("(> {} {})", term, smtNumber(ends[i].hi)));
  }
  return Lemma{dimension, box[dimension],
               fmt::format("(and {} {})", smtWithin(fmt::format("d{}", dimension), box[dimension]),
                           terms.bind(smtJoin("or", escapes, "false")))};
}

}  // namespace memplan
