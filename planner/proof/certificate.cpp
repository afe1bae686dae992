#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <set>

#include "core/expr_printer.h"
#include "core/text.h"
#include "planner/proof/prover.h"
#include "planner/solver/smt_text.h"

namespace memplan {
namespace {

std::string refute(const std::string& claim) { return fmt::format("(push 1)(assert {})(check-sat)(pop 1)\n", claim); }

/// Calls `visit` with the variable of each end that a bound depends on.
void forEachNeededEnd(const std::vector<Factor>& factors, llvm::function_ref<void(size_t)> visit) {
  for (size_t i = 0; i < factors.size(); ++i) {
    if (factors[i].needsLow) visit(2 * i);
    if (factors[i].needsHigh) visit(2 * i + 1);
  }
}

/// A function of the factors' ends: whether some step can exceed the peak while every constraint can hold.
std::string defineExceeds(std::string_view name, const BoundFormulas& bounds, size_t sizeCount, const StepSums& sums) {
  const std::vector<Expr>& uppers = bounds.uppers();
  std::vector<Expr> used(uppers.begin() + sizeCount, uppers.end());
  for (const StepSums::Changes& changes : sums.steps()) {
    for (const StepSums::Change change : changes) used.push_back(uppers[change.size]);
  }
  const SmtTerms terms(used, "f");
  std::string totals = fmt::format("\n  (let ((s0 {}))", sums.weightBytes());
  std::vector<std::string> exceeds = {"(> s0 peak)"};
  for (const StepSums::Changes& changes : sums.steps()) {
    std::vector<std::string> parts = {fmt::format("s{}", exceeds.size() - 1)};
    for (const StepSums::Change change : changes) {
      parts.push_back(fmt::format("(* {} {})", smtNumber(change.count), terms[uppers[change.size]]));
    }
    totals += fmt::format("\n  (let ((s{} {}))", exceeds.size(), smtJoin("+", parts, "0"));
    exceeds.push_back(fmt::format("(> s{} peak)", exceeds.size()));
  }
  std::vector<std::string> clauses = {smtJoin("or", exceeds, "false")};
  for (size_t i = sizeCount; i < uppers.size(); ++i) clauses.push_back(fmt::format("(> {} 0)", terms[uppers[i]]));
  std::vector<std::string> parameters;
  forEachNeededEnd(bounds.factors(), [&](size_t end) { parameters.push_back(fmt::format("(f{} Int)", end)); });
  return fmt::format("(define-fun {} ({}) Bool\n  {})\n", name, join(parameters, " "),
                     terms.bind(totals + "\n  " + smtJoin("and", clauses, "true") + std::string(exceeds.size(), ')')));
}

std::string applyToEnds(const std::string& name, const std::vector<Factor>& factors, llvm::ArrayRef<Interval> ends) {
  std::vector<std::string> arguments;
  forEachNeededEnd(
      factors, [&](size_t end) { arguments.push_back(smtNumber(end % 2 == 0 ? ends[end / 2].lo : ends[end / 2].hi)); });
  return arguments.empty() ? name : fmt::format("({} {})", name, join(arguments, " "));
}

std::string refuteUncovered(const Domain& domain, const std::vector<Box>& boxes) {
  std::vector<std::string> clauses;
  for (size_t i = 0; i < domain.dimensions.size(); ++i) {
    clauses.push_back(smtMember(fmt::format("d{}", i), domain.dimensions[i].values));
  }
  for (const Box& box : boxes) {
    std::vector<std::string> sides;
    for (size_t i = 0; i < box.size(); ++i) sides.push_back(smtWithin(fmt::format("d{}", i), box[i]));
    clauses.push_back("\n  (not " + smtJoin("and", sides, "true") + ")");
  }
  return refute(smtJoin("and", clauses, "true"));
}

std::string describeTerms(const Domain& domain, const std::vector<Factor>& factors) {
  std::string text;
  for (size_t i = 0; i < domain.dimensions.size(); ++i) {
    text += fmt::format("(declare-const d{} Int) ; {}\n", i, printable(domain.dimensions[i].name));
  }
  ExprPrinter printer;
  for (const Expr constraint : domain.constraints) text += "; where " + printable(printer.print(constraint)) + "\n";
  for (size_t i = 0; i < factors.size(); ++i) {
    if (!factors[i].needsLow && !factors[i].needsHigh) continue;
    text += fmt::format("; f{}..f{}: {}{}\n", 2 * i, 2 * i + 1, printable(printer.print(factors[i].expr)),
                        factors[i].linear ? "" : " (through floats: evaluated by memplan, with no lemma here)");
  }
  return text;
}

}  // namespace

std::string PeakProver::certificate(const Domain& domain, const PeakProof& proof) {
  const std::vector<Factor>& factors = bounds_.factors();
  const size_t sizeCount = sizer_.distinctSizes().size();
  std::string text = fmt::format(
      "; No shape in the range has more than `peak` bytes live. Every check-sat answers unsat.\n"
      "; {} bytes are live at {}.\n"
      "(set-logic ALL)\n(define-fun peak () Int {})\n\n"
      "; The dimensions, and the factors that sizes are made of, each with the names of its low and high end.\n",
      proof.witnessBytes, domain.format(proof.witness), proof.bytes);
  text += describeTerms(domain, factors);

  text += "\n; 1. Every shape lies in one of these boxes.\n" + refuteUncovered(domain, proof.boxes);

  text += "\n; 2. Over the whole range and over each box, no factor leaves the ends that parts 3 and 4 use.\n";
  std::vector<Box> boxes = {domain.box()};
  llvm::append_range(boxes, proof.boxes);
  std::set<std::tuple<size_t, int64_t, int64_t>> stated;
  for (const Box& box : boxes) {
    for (size_t dimension = 0; dimension < box.size(); ++dimension) {
      if (!stated.emplace(dimension, box[dimension].lo, box[dimension].hi).second) continue;
      if (const auto lemma = factorEnds_.lemma(box, dimension)) text += refute(lemma->refutation);
    }
  }

  const std::vector<int64_t> totals = steps_.totals(boundsOver(domain.box()));
  text += "\n; 3. Most steps stay under the peak over the whole range. s0 is the weights, and each further s a step.\n";
  text += defineExceeds("low-step-exceeds", bounds_, sizeCount,
                        steps_.filter([&](size_t step) { return totals[step] < proof.bytes; }));
  text += refute(applyToEnds("low-step-exceeds", factors, factorEnds_.over(domain.box())));

  text += "\n; 4. The other steps do not exceed it in any box where the constraints can hold.\n";
  text += defineExceeds("high-step-exceeds", bounds_, sizeCount,
                        steps_.filter([&](size_t step) { return totals[step] >= proof.bytes; }));
  for (const Box& box : proof.boxes) text += refute(applyToEnds("high-step-exceeds", factors, factorEnds_.over(box)));
  return text;
}

}  // namespace memplan
