#include "onnx_import/inputs/open_ranges.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/expr_node.h"
#include "core/expr_printer.h"
#include "core/limits.h"
#include "core/normal_form.h"
#include "core/text.h"
#include "onnx_import/inputs/binding.h"

namespace memplan {
namespace {

bool lacksRange(const AxisGroup& group) { return group.dimension.values.empty() && group.formula.empty(); }

/// Solves `a == b` for one open dimension: the last, so that `total` gives way to `past` and `seq`.
void solveForOpenDimension(Expr a, Expr b, const Domain& domain, InputLayout& layout) {
  const LinearForm difference = LinearForm::of(a - b);
  const auto groupOf = [&](Expr term) -> AxisGroup* {
    const auto dimension = llvm::find_if(domain.dimensions, [&](const Dimension& d) { return d.symbol == term; });
    if (dimension == domain.dimensions.end()) return nullptr;
    const auto group = llvm::find_if(layout.groups, [&](const auto& g) { return g.dimension.name == dimension->name; });
    return group != layout.groups.end() && group->formula.empty() ? &*group : nullptr;
  };
  if (!llvm::all_of(difference.terms, [&](const auto& term) { return groupOf(term.expr) != nullptr; })) return;
  for (const auto& term : llvm::reverse(difference.terms)) {
    if (std::abs(term.coefficient) != 1 || !lacksRange(*groupOf(term.expr))) continue;
    const Expr solution = term.expr - (a - b) * term.coefficient;
    const LinearForm form = LinearForm::of(solution);
    // A size that must equal a constant may still be 1 and broadcast; the constant is the larger.
    if (form.constant < 0 || llvm::any_of(form.terms, [](const auto& t) { return t.coefficient < 0; })) continue;
    const std::string& name = groupOf(term.expr)->dimension.name;
    const bool usedByOthers = llvm::any_of(
        layout.groups, [&](const AxisGroup& other) { return other.formula.find(name) != std::string::npos; });
    if (usedByOthers || solution == 1) continue;
    groupOf(term.expr)->formula = toString(solution);
    return;
  }
}

void deriveFromGraph(const SourceGraph& graph, InputRequest request, InputLayout& layout) {
  InputLayout trial = layout;
  // Every dimension varies here, or one with a single value would leave no name to write the formula with.
  for (AxisGroup& group : trial.groups) {
    if (group.formula.empty()) group.dimension.values = IntSet({2, limits::kBatch});
  }
  request.where.clear();
  request.res = {};
  Model model;
  Binding binding = bindInputs(graph, trial, request, model);
  Inference inference(*model.pool, std::move(binding.assumptions));
  try {
    inference.run(graph, binding.inputs);
  } catch (const std::runtime_error&) {
    // What was learnt up to the fault still counts. The real pass reports it.
  }
  for (const auto& [a, b] : inference.expectedEqual()) solveForOpenDimension(a, b, model.domain, layout);
}

/// Exporters name a dimension "past_sequence_length + sequence_length".
void deriveFromName(AxisGroup& group, const InputLayout& layout) {
  ExprPool pool;
  NamedExprs names;
  for (const AxisGroup& other : layout.groups) {
    if (other.dimension.values.empty()) continue;
    const Expr symbol = pool.addDimension(other.dimension.name, {1, limits::kBatch});
    for (const std::string& alias : other.dimension.aliases) names.emplace_back(alias, symbol);
  }
  try {
    if (!parseSize(group.dimension.name, names, "").isConstant()) group.formula = group.dimension.name;
  } catch (const BadInput&) {
    group.formula.clear();
  }
}

/// Each name in `group` that it holds only for its role becomes a group without a range. The name that a flag singles
/// out stays, or else the shortest.
std::vector<AxisGroup> groupsOfOtherNames(const AxisGroup& group, const InputLayout& layout) {
  const auto nameAt = [&](const AxisGroup::Place& place) -> const std::string& {
    return layout.inputs[place.input].declared[place.axis].name;
  };
  std::vector<AxisGroup::Place> named = group.places;
  llvm::erase_if(named,
                 [&](const auto& place) { return isPlaceholderName(nameAt(place)) || isGeneratedName(nameAt(place)); });
  const auto rank = [&](const AxisGroup::Place& place) { return std::pair(!place.isSingledOut, nameAt(place).size()); };
  llvm::stable_sort(named, [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  std::vector<AxisGroup> others;
  for (const AxisGroup::Place& place : named) {
    const std::string& name = nameAt(place);
    if (place.isSingledOut || name == nameAt(named.front()) || name == group.dimension.name) continue;
    const auto known = llvm::find_if(others, [&](const AxisGroup& other) { return other.dimension.name == name; });
    AxisGroup& other =
        known != others.end() ? *known : others.emplace_back(AxisGroup{{.name = name, .aliases = {name}}});
    other.places.push_back(place);
    other.dimension.aliases.push_back(fmt::format("{}[{}]", layout.inputs[place.input].name, place.axis));
  }
  return others;
}

void splitOff(const AxisGroup& part, size_t from, InputLayout& layout) {
  AxisGroup& group = layout.groups[from];
  std::erase_if(group.places, [&](const AxisGroup::Place& place) {
    return llvm::any_of(part.places,
                        [&](const auto& gone) { return gone.input == place.input && gone.axis == place.axis; });
  });
  std::erase_if(group.dimension.aliases,
                [&](const auto& alias) { return llvm::is_contained(part.dimension.aliases, alias); });
  layout.groups.push_back(part);
}

}  // namespace

void separateUnequalAxes(const SourceGraph& graph, const InputRequest& request, InputLayout& layout) {
  InputLayout apart = layout;
  std::vector<size_t> origins;
  const size_t groupCount = layout.groups.size();
  for (size_t i = 0; i < groupCount; ++i) {
    if (lacksRange(layout.groups[i])) continue;
    for (const AxisGroup& part : groupsOfOtherNames(layout.groups[i], layout)) {
      splitOff(part, i, apart);
      origins.push_back(i);
    }
  }
  if (origins.empty()) return;
  deriveFromGraph(graph, request, apart);
  for (size_t i = 0; i < origins.size(); ++i) {
    const AxisGroup& part = apart.groups[groupCount + i];
    const std::string& origin = layout.groups[origins[i]].dimension.name;
    if (part.formula != origin && part.formula.find(origin) != std::string::npos) splitOff(part, origins[i], layout);
  }
}

void closeOpenRanges(const SourceGraph& graph, const InputRequest& request, InputLayout& layout) {
  if (llvm::none_of(layout.groups, lacksRange)) return;
  deriveFromGraph(graph, request, layout);
  for (AxisGroup& group : layout.groups) {
    if (lacksRange(group)) deriveFromName(group, layout);
  }
  const auto openSides = llvm::count_if(layout.groups, [](const AxisGroup& group) {
    return lacksRange(group) && (group.dimension.role == AxisRole::Height || group.dimension.role == AxisRole::Width);
  });
  std::vector<std::string> names;
  std::vector<std::string> flags;
  if (openSides == 2) flags.emplace_back("--res MIN..MAX");
  for (const AxisGroup& group : layout.groups) {
    if (!lacksRange(group)) continue;
    const Dimension& dimension = group.dimension;
    names.push_back(quote(dimension.name));
    if (openSides < 2 || dimension.role == AxisRole::Other) {
      flags.push_back("--dim " + shellWord(printable(dimension.name) + "=MIN..MAX"));
    }
  }
  if (names.empty()) return;
  throw BadInput(fmt::format("{} {} no range; add {}{}", join(names, ", "), names.size() > 1 ? "have" : "has",
                             join(flags, " "), request.points.empty() ? "" : ", or a value in " + request.pointFlag));
}

}  // namespace memplan
