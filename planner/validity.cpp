#include "planner/validity.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/expr_node.h"
#include "core/expr_printer.h"
#include "core/limits.h"
#include "core/shape_set.h"
#include "planner/size_rule_text.h"
#include "planner/solver/smt_text.h"
#include "planner/solver/solver.h"

namespace memplan {
namespace {

void splitConjunction(Expr condition, std::vector<Expr>& parts) {
  const ExprNode* both = match(condition, Op::Min);
  if (both == nullptr) return parts.push_back(condition);
  for (const Expr operand : both->operands) splitConjunction(operand, parts);
}

/// Narrows the dimensions requirement by requirement, so that a node is judged only on shapes that reach it.
class ValidityFinder {
 public:
  explicit ValidityFinder(const Domain& asked) : asked_(asked) {
    const std::optional<Point> some = anyShape(asked_);
    if (!some) throw BadInput("no shape in the ranges meets every constraint; loosen --where");
    shape_ = *some;
    for (const Expr constraint : asked.constraints) trimEnds(constraint, asked_);
    result_.accepted = asked_;
  }

  /// False once no shape is left.
  bool impose(const Requirement& requirement) {
    std::vector<Expr> parts;
    splitConjunction(requirement.condition, parts);
    for (const Expr part : parts) {
      if (part == 0 || !impose(part, requirement)) {
        result_.rules.push_back({.cause = requirement, .example = shape_});
        result_.acceptsNothing = true;
        return false;
      }
    }
    return true;
  }

  Validity finish(llvm::ArrayRef<Requirement> requirements) {
    for (SizeRule& rule : result_.rules) {
      if (rule.dimension) {
        const Dimension& dimension = result_.accepted.dimensions[*rule.dimension];
        rule.text = describeAccepted(dimension.name, asked_.dimensions[*rule.dimension].values, dimension.values);
        // The other dimensions take accepted values, so that the example fails for this reason alone.
        const int64_t rejected = rule.example[*rule.dimension];
        rule.example = shape_;
        rule.example[*rule.dimension] = rejected;
      }
      if (const Requirement* cause = findRejection(requirements, rule.example)) rule.cause = *cause;
      if (!result_.acceptsNothing) addNearest(rule);
    }
    return std::move(result_);
  }

 private:
  static std::optional<Point> anyShape(const Domain& domain) {
    const ShapeSet shapes(domain);
    if (shapes.contains(lowerCorner(domain.box()))) return lowerCorner(domain.box());
    size_t tries = limits::kProofBoxes;
    auto found = shapes.findIn(domain.box(), tries);
    if (!found && tries == 0) throw Undecided("no shape was found that meets every constraint; narrow the ranges");
    return found;
  }

  bool impose(Expr condition, const Requirement& requirement) {
    Domain& accepted = result_.accepted;
    const Evaluator evaluator(condition);
    if (evaluator.over(accepted.box()).front().lo >= 1) return true;
    auto varying = symbolsOf(condition);
    llvm::erase_if(varying, [&](int index) { return accepted.dimensions[index].values.count() == 1; });
    if (varying.empty()) return evaluator.at(shape_).front() != 0;
    Domain narrowed = accepted;
    std::optional<SizeRule> rule;
    if (const auto kept = varying.size() == 1 ? acceptedValues(condition, varying.front()) : std::nullopt) {
      if (kept->empty()) return false;
      if (*kept == accepted.dimensions[varying.front()].values) return true;
      rule = ruleForDimension(varying.front(), *kept, requirement);
      narrowed.dimensions[varying.front()].values = *kept;
    } else {
      // Kept even with no example: it can only exclude shapes that the model rejects.
      narrowed.constraints.push_back(condition);
      if (const auto example = findFailure(condition)) rule = {toString(condition), {}, requirement, *example};
      if (!trimEnds(condition, narrowed)) return false;
    }
    const std::optional<Point> left = ShapeSet(narrowed).contains(shape_) ? shape_ : anyShape(narrowed);
    if (!left) return false;
    shape_ = *left;
    accepted = std::move(narrowed);
    if (rule) result_.rules.push_back(std::move(*rule));
    return true;
  }

  std::optional<SizeRule> ruleForDimension(size_t dimension, const IntSet& kept, const Requirement& requirement) const {
    if (llvm::any_of(result_.rules, [&](const SizeRule& rule) { return rule.dimension == dimension; })) return {};
    SizeRule rule{.dimension = dimension, .cause = requirement, .example = shape_};
    const IntSet& before = result_.accepted.dimensions[dimension].values;
    // A rejected value next to an accepted one says most.
    auto rejected = before.atOrBelow(kept.hull().lo - 1);
    for (const Interval piece : kept.intervals()) {
      if (const auto next = before.atOrAbove(piece.hi + 1); !rejected && next && !kept.contains(*next)) rejected = next;
    }
    rule.example[dimension] = *rejected;
    return rule;
  }

  /// Empty where the range is too wide to go through.
  std::optional<IntSet> acceptedValues(Expr condition, size_t dimension) {
    constexpr size_t kBeforeSolver = 2 * limits::kTabulatedRange;
    const IntSet& values = result_.accepted.dimensions[dimension].values;
    const ShapeSet shapes(result_.accepted);
    const Evaluator evaluator(condition);
    IntSet kept;
    std::vector<Box> pending = {result_.accepted.box()};
    for (size_t tried = 0; !pending.empty(); ++tried) {
      if (tried == kBeforeSolver && neverFails(condition)) return values;
      if (tried > kBeforeSolver && (evaluationsLeft_ = std::max<int64_t>(evaluationsLeft_ - 1, 0)) == 0) return {};
      const Box box = std::move(pending.back());
      pending.pop_back();
      const Interval holds =
          box[dimension].isPoint() ? Interval::of(evaluator.at(upperCorner(box)).front()) : evaluator.over(box).front();
      if (holds.lo >= 1) kept.add(values.within(box[dimension]));
      if (holds.isPoint()) continue;
      auto [lower, upper] = shapes.halve(box, dimension);
      pending.push_back(std::move(upper));
      pending.push_back(std::move(lower));
    }
    return kept;
  }

  SolverAnswer askForFailure(Expr condition) {
    if (!isLinear(condition)) return {};
    std::vector<std::string> variables;
    std::vector<std::string> clauses;
    for (const Dimension& dimension : result_.accepted.dimensions) {
      variables.push_back(fmt::format("d{}", variables.size()));
      clauses.push_back(smtMember(variables.back(), dimension.values));
    }
    const SmtTerms terms(condition, "d");
    clauses.push_back(terms.bind(fmt::format("(= {} 0)", terms[condition])));
    return solver_.check(variables, smtJoin("and", clauses, "true"));
  }

  bool neverFails(Expr condition) { return askForFailure(condition).kind == SolverAnswer::Kind::Impossible; }

  /// A shape that every earlier requirement accepts, and this condition rejects.
  std::optional<Point> findFailure(Expr condition) {
    constexpr size_t kBoxes = 512;
    constexpr size_t kSamples = 512;
    Domain failing = result_.accepted;
    failing.constraints.push_back(logicalNot(condition));
    const ShapeSet shapes(failing);
    if (shapes.contains(shape_)) return shape_;
    size_t tries = kBoxes;
    if (auto found = shapes.findIn(failing.box(), tries); found || tries > 0) return found;
    std::mt19937_64 random(0);
    for (size_t i = 0; i < kSamples; ++i) {
      if (const Point point = shapes.draw(random); shapes.contains(point)) return point;
    }
    const SolverAnswer answer = askForFailure(condition);
    const bool found = answer.kind == SolverAnswer::Kind::Possible && shapes.contains(answer.values);
    return found ? std::optional(answer.values) : std::nullopt;
  }

  /// Cuts off the ends of each range at which `condition` fails whatever the other dimensions are.
  static bool trimEnds(Expr condition, Domain& domain) {
    const Evaluator evaluator(condition);
    for (const int dimension : symbolsOf(condition)) {
      Box box = domain.box();
      const Interval whole = box[dimension];
      const auto failsOver = [&](Interval range) {
        box[dimension] = range;
        return evaluator.over(box).front().hi <= 0;
      };
      Interval kept = whole;
      for (int64_t step = int64_t{1} << 40; step > 0; step /= 2) {
        if (step <= kept.count() && failsOver({whole.lo, kept.lo + step - 1})) kept.lo += step;
        if (step <= kept.count() && failsOver({kept.hi - step + 1, whole.hi})) kept.hi -= step;
      }
      IntSet& values = domain.dimensions[dimension].values;
      values = kept.lo <= kept.hi ? values.within(kept) : IntSet();
      if (values.empty()) return false;
    }
    return true;
  }

  void addNearest(SizeRule& rule) const {
    const ShapeSet shapes(result_.accepted);
    if (!rule.dimension) {
      if (auto below = shapes.near(rule.example)) rule.nearest.push_back(std::move(*below));
      return;
    }
    const IntSet& values = result_.accepted.dimensions[*rule.dimension].values;
    const int64_t rejected = rule.example[*rule.dimension];
    for (const auto value : {values.atOrBelow(rejected), values.atOrAbove(rejected)}) {
      Point point = rule.example;
      point[*rule.dimension] = value.value_or(rejected);
      if (shapes.contains(point)) rule.nearest.push_back(std::move(point));
    }
  }

  Domain asked_;
  Validity result_;
  Point shape_;  ///< One that is accepted so far.
  Solver solver_;
  int64_t evaluationsLeft_ = 4'000'000;
};

}  // namespace

Validity findValidity(const Domain& asked, llvm::ArrayRef<Requirement> requirements) {
  ValidityFinder finder(asked);
  for (const Requirement& requirement : requirements) {
    if (!finder.impose(requirement)) break;
  }
  return finder.finish(requirements);
}

const Requirement* findRejection(llvm::ArrayRef<Requirement> requirements, const Point& point) {
  std::vector<Expr> conditions;
  for (const Requirement& requirement : requirements) conditions.push_back(requirement.condition);
  const std::vector<int64_t> holds = Evaluator(conditions).at(point);
  const auto failing = llvm::find(holds, 0);
  return failing != holds.end() ? &requirements[failing - holds.begin()] : nullptr;
}

}  // namespace memplan
