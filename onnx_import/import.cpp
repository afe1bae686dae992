#include "onnx_import/import.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/expr_printer.h"
#include "core/limits.h"
#include "core/text.h"
#include "onnx_import/declared_shapes.h"
#include "onnx_import/inputs/binding.h"
#include "onnx_import/inputs/open_ranges.h"
#include "onnx_import/nearest_sizes.h"
#include "onnx_import/output_bounds.h"

namespace memplan {
namespace {

void recordAssumptions(const Assumptions& given, const Inference& inference, llvm::ArrayRef<DerivedBound> derived,
                       Model& model) {
  const bool finished = !model.graph.rejectsEverything();
  for (const auto& [name, bound] : given.bounds) {
    const auto comesFromIt = [&, &axis = name](const DerivedBound& other) { return other.axis == axis; };
    if (inference.usedBounds().contains(name) || llvm::any_of(derived, comesFromIt)) {
      model.assumptions.push_back(fmt::format("{} is at most {}", quote(name), printable(toString(bound))));
    } else if (finished) {
      throw BadInput(
          fmt::format("--bound: the data decides no size called {}; without the flag, memplan names the "
                      "one that it needs",
                      quote(name)));
    }
  }
  for (const auto& entry : given.outputs) {
    if (finished && !inference.assumedOutputs().contains(entry.first)) {
      throw BadInput(
          fmt::format("--assume: {} is no output of an unknown operator; drop the flag", quote(entry.first)));
    }
  }
  for (const Tensor& tensor : model.graph.tensors) {
    if (!inference.assumedOutputs().contains(tensor.name)) continue;
    model.assumptions.push_back(fmt::format("{}, from an unknown operator, is {}{}", quote(tensor.name),
                                            nameOf(tensor.type), printable(ExprPrinter().print(tensor.shape))));
  }
}

Model inferModel(const SourceGraph& source, const InputLayout& layout, const InputRequest& request,
                 Rebatching* rebatching = nullptr) {
  Model model{.resized = layout.resized, .batchIsOpen = layout.batchIsOpen};
  Binding binding = bindInputs(source, layout, request, model);
  binding.assumptions.rebatching = rebatching;
  std::optional<Inference> inference;
  const auto inferUnder = [&](const Assumptions& assumptions) {
    inference.emplace(*model.pool, assumptions);
    for (size_t i = 0; i < binding.inputs.size(); ++i) {
      if (binding.inputs[i].form != Value::Form::Sequence) continue;
      binding.inputs[i].length = inference->dataDependent(source.inputs[i].name, 0, std::nullopt);
    }
    model.graph = inference->run(source, binding.inputs);
  };
  inferUnder(binding.assumptions);
  const std::vector<DerivedBound> derived = deriveBoundsFromOutputs(model.graph, binding.assumptions.bounds);
  if (!derived.empty()) {
    Assumptions assumptions = binding.assumptions;
    for (const DerivedBound& bound : derived) assumptions.bounds.try_emplace(bound.size, bound.most);
    inferUnder(assumptions);
  }
  suggestOutputsAsBounds(model.graph, *model.pool);
  for (size_t i = 0; i < layout.inputs.size(); ++i) {
    model.inputs.push_back({model.graph.main.inputs[i], layoutOf(layout.inputs[i])});
  }
  recordAssumptions(binding.assumptions, *inference, derived, model);
  return model;
}

/// The model at the sizes that its file fixes, to compare with. Null if it cannot be inferred there.
std::optional<Model> inferAtDeclaredSizes(const SourceGraph& source, InputLayout layout, InputRequest request) {
  for (AxisGroup& group : layout.groups) {
    const AxisGroup::Place first = group.places.front();
    const auto& size = layout.inputs[first.input].declared[first.axis].size;
    if (size)
      group = {.dimension = {.name = group.dimension.name,
                             .aliases = group.dimension.aliases,
                             .values = IntSet(Interval::of(*size))},
               .places = group.places};
  }
  request.where.clear();
  try {
    return inferModel(source, layout, request);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

/// Whether all inputs get one new batch, and keep their other fixed sizes.
bool resizesOnlyTheBatch(const InputLayout& layout) {
  ptrdiff_t batchAxesLeft = 0;
  for (const InputAxes& input : layout.inputs) batchAxesLeft += llvm::count(input.roles, AxisRole::Batch);
  for (const AxisGroup& group : layout.groups) {
    for (const AxisGroup::Place& place : group.places) {
      const auto& size = layout.inputs[place.input].declared[place.axis].size;
      if (group.dimension.role == AxisRole::Batch)
        --batchAxesLeft;
      else if (size && group.dimension.values != IntSet(Interval::of(*size)))
        return false;
    }
  }
  return batchAxesLeft == 0;
}

/// A file with fixed sizes, as a new export at the sizes of the flags would be.
Model inferResized(const SourceGraph& source, const InputLayout& layout, const InputRequest& request) {
  std::optional<Model> original = inferAtDeclaredSizes(source, layout, request);
  if (original && original->graph.rejectsEverything()) original.reset();
  std::optional<Rebatching> rebatching;
  if (original && resizesOnlyTheBatch(layout)) rebatching.emplace(original->graph);
  Model model = inferModel(source, layout, request, rebatching ? &*rebatching : nullptr);

  const auto baked = original ? findBakedSizes(original->graph, model.graph) : std::vector<const Node*>();
  const auto stuck =
      llvm::find_if(baked, [&](const Node* node) { return !rebatching || !rebatching->hasRebatched(*node); });
  const auto& requirements = model.graph.requirements;
  // No layer rejects a batch for what it is, so the old one is baked in somewhere.
  if (model.graph.rejectsEverything() && (rebatching || stuck != baked.end())) {
    throw Undecided(fmt::format(
        "the old size is baked into node {} ({}), and what a new export would hold there is unknown; export the model "
        "again at the new size or with dynamic axes, or plan it at its own size",
        quote(stuck != baked.end() ? (*stuck)->name : requirements.back().node),
        printable(stuck != baked.end() ? (*stuck)->op : requirements.back().op)));
  }
  model.warnings.emplace_back(
      "the file fixes its input sizes, and these figures are for other ones: export the model again at the new size or "
      "with dynamic axes (dynamic_shapes or dynamic_axes in torch.onnx.export; None in tf2onnx's input_signature)");
  if (!baked.empty()) {
    model.warnings.push_back(fmt::format("the old size is baked into node {} ({}), so editing the inputs is not enough",
                                         quote(baked.front()->name), baked.front()->op));
  }
  if (stuck != baked.end() &&
      llvm::none_of(requirements, [&](const Requirement& r) { return r.node == (*stuck)->name; }))
    model.bakedNode = (*stuck)->name;
  redeclareShapes(model.graph);
  return model;
}

/// Formulas hold only within their ranges, so the sizes near a rejected one take an import with wider ranges.
std::string findNearestSizes(const SourceGraph& source, InputLayout layout, InputRequest request,
                             const Domain& rejected) try {
  // Enough to reach the next multiple of any common stride, or the least input of a speech model.
  constexpr int64_t kReach = 1024;
  for (AxisGroup& group : layout.groups) {
    IntSet& values = group.dimension.values;
    if (values.empty()) continue;
    const Interval asked = values.hull();
    values = IntSet({std::min<int64_t>(asked.lo, 1), std::min(asked.hi + kReach, limits::kDimension)});
  }
  request.where.clear();
  request.res = {};
  const Model wider = inferModel(source, layout, request);
  Point least;
  for (const Dimension& dimension : rejected.dimensions) least.push_back(dimension.values.hull().lo);
  return describeNearestSizes(wider.domain, wider.graph.requirements, least);
} catch (const std::runtime_error&) {
  return "";
}

}  // namespace

Model importModel(const SourceModel& source, const InputRequest& request) {
  InputLayout layout = layOutInputs(source.graph, request);
  separateUnequalAxes(source.graph, request, layout);
  closeOpenRanges(source.graph, request, layout);
  Model model =
      layout.resized ? inferResized(source.graph, layout, request) : inferModel(source.graph, layout, request);
  model.warnings.insert(model.warnings.begin(), source.warnings.begin(), source.warnings.end());
  if (auto warning = model.resized ? std::nullopt : checkDeclaredShapes(model.graph))
    model.warnings.push_back(std::move(*warning));
  if (model.graph.rejectsEverything() && !layout.groups.empty()) {
    const std::string nearest = findNearestSizes(source.graph, layout, request, model.domain);
    if (!nearest.empty()) model.graph.requirements.back().what += "; nearest that work: " + nearest;
  }
  return model;
}

Point parsePoint(const Domain& domain, const Named<int64_t>& named, std::string_view flag, int64_t batch) {
  std::vector<std::optional<int64_t>> given(domain.dimensions.size());
  for (const auto& [name, value] : named) {
    const size_t first = domain.indexOf(name, flag);
    for (size_t i = first; i < given.size(); ++i) {
      // One name in the file may cover several dimensions, such as both sides of a square.
      const bool shares =
          domain.dimensions[first].name != name && llvm::is_contained(domain.dimensions[i].aliases, name);
      if (i != first && !shares) continue;
      if (given[i].value_or(value) != value) {
        throw BadInput(fmt::format("{}: {} is given two values; give one", flag, quote(domain.dimensions[i].name)));
      }
      given[i] = value;
    }
  }
  Point point;
  for (size_t i = 0; i < given.size(); ++i) {
    const Dimension& dimension = domain.dimensions[i];
    // The file's one name for a batch and an image's side became two dimensions.
    for (const auto& [name, value] : named)
      if (!given[i] && llvm::is_contained(dimension.aliases, name)) given[i] = value;
    if (!given[i] && dimension.values.count() == 1) given[i] = dimension.values.hull().lo;
    if (!given[i] && dimension.role == AxisRole::Batch && dimension.values.contains(batch)) given[i] = batch;
    if (!given[i]) {
      throw BadInput(
          fmt::format("{}: {} has no value; add {}=N", flag, quote(dimension.name), printable(dimension.name)));
    }
    if (!dimension.values.hull().contains(*given[i])) {
      throw BadInput(fmt::format("{}: {}={} is outside its range {}; widen the range", flag, printable(dimension.name),
                                 *given[i], IntSet(dimension.values.hull()).toString()));
    }
    point.push_back(*given[i]);
  }
  return point;
}

}  // namespace memplan
