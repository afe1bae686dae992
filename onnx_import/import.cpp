#include "onnx_import/import.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/expr_printer.h"
#include "core/text.h"
#include "onnx_import/declared_shapes.h"
#include "onnx_import/inputs/binding.h"
#include "onnx_import/inputs/open_ranges.h"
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
    model.assumptions.push_back(fmt::format("{}, from an unknown operator, is {}{} and needs no work space",
                                            quote(tensor.name), nameOf(tensor.type),
                                            printable(ExprPrinter().print(tensor.shape))));
  }
}

Model inferModel(const SourceGraph& source, const InputLayout& layout, const InputRequest& request) {
  Model model{.resized = layout.resized, .batchIsOpen = layout.batchIsOpen};
  Binding binding = bindInputs(source, layout, request, model);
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

void explainResize(const SourceGraph& source, const InputLayout& layout, const InputRequest& request, Model& model) {
  model.warnings.emplace_back(
      "the file fixes its input sizes, and these figures are for other ones: export the model again at the new size or "
      "with dynamic axes (dynamic_shapes or dynamic_axes in torch.onnx.export; None in tf2onnx's input_signature)");
  const std::optional<Model> original = inferAtDeclaredSizes(source, layout, request);
  if (const Node* baked = original ? findBakedSize(original->graph, model.graph) : nullptr) {
    model.warnings.push_back(fmt::format("the old size is baked into node {} ({}), so editing the inputs is not enough",
                                         quote(baked->name), baked->op));
    const auto& requirements = model.graph.requirements;
    if (llvm::none_of(requirements, [&](const Requirement& r) { return r.node == baked->name; })) {
      model.bakedNode = baked->name;
    }
  }
  redeclareShapes(model.graph);
}

}  // namespace

Model importModel(const SourceModel& source, const InputRequest& request) {
  InputLayout layout = layOutInputs(source.graph, request);
  closeOpenRanges(source.graph, request, layout);
  Model model = inferModel(source.graph, layout, request);
  model.warnings = source.warnings;
  if (model.resized) {
    explainResize(source.graph, layout, request, model);
  } else if (auto warning = checkDeclaredShapes(model.graph)) {
    model.warnings.push_back(std::move(*warning));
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
