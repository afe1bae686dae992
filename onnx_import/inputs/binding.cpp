#include "onnx_import/inputs/binding.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <charconv>

#include "core/error.h"
#include "core/expr_printer.h"
#include "core/text.h"
#include "onnx_import/rules/scalar_math.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

Expr addDimension(Dimension dimension, Model& model, NamedExprs& names) {
  dimension.symbol = model.pool->addDimension(dimension.name, dimension.values.hull());
  names.emplace(names.begin(), dimension.name, dimension.symbol);
  for (const std::string& alias : dimension.aliases) names.emplace_back(alias, dimension.symbol);
  return model.domain.dimensions.emplace_back(std::move(dimension)).symbol;
}

Expr parseElement(std::string_view text, DataType type, const NamedExprs& names) {
  const std::string word = lowercase(text);
  double number = word == "true" ? 1 : 0;
  const char* end = word.data() + word.size();
  const bool isNumber =
      word == "true" || word == "false" || (!word.empty() && std::from_chars(word.data(), end, number).ptr == end);
  const auto element = isNumber ? castElement(floatConstant(number), DataType::Float64, type)
                                : castElement(parseSize(text, names, "--value"), DataType::Int64, type);
  if (!element) throw BadInput(fmt::format("--value: an input of type {} cannot steer a shape", nameOf(type)));
  if (isNumber && isInteger(type) && (!element->isConstant() || static_cast<double>(element->value()) != number)) {
    throw BadInput(fmt::format("--value: {} is no {}; give a whole number in its range", quote(text), nameOf(type)));
  }
  return *element;
}

void setElements(Value& input, const std::string& name, const Dims& given, bool hasShape) {
  if (!hasShape && given.size() > 1) input.shape = {static_cast<int64_t>(given.size())};
  if (given.size() == 1) {
    input.elements = elementsOf(input.shape, [&](const Coordinates&) { return given.front(); });
    if (isInteger(input.type)) input.range = {given.front(), given.front(), true};
  } else if (input.elementCount() == static_cast<int64_t>(given.size())) {
    input.elements = given;
  } else {
    throw BadInput(fmt::format("--value: {} has {} elements, not {}; give one value for each, or one for all",
                               quote(name), printable(toString(input.elementCount())), given.size()));
  }
}

/// A range of values is one more dimension.
void bindValues(const SourceGraph& graph, const InputRequest& request, Model& model, Binding& binding) {
  std::vector<std::string> names;
  for (const SourceValueInfo& input : graph.inputs) names.push_back(input.name);
  for (const auto& [name, value] : request.values) {
    const size_t index = llvm::find(names, name) - names.begin();
    if (index == names.size()) {
      throw BadInput(fmt::format("--value: unknown input {}; the model has {}{}", quote(name),
                                 printable(join(names, ", ")), suggestion(name, names)));
    }
    Value& input = binding.inputs[index];
    if (!value.range.empty())
      addDimension({.name = name, .aliases = {name}, .values = value.range}, model, binding.assumptions.names);
    Dims given;
    for (const Formula& part : value.range.empty() ? value.elements : std::vector{name}) {
      given.push_back(parseElement(part, input.type, binding.assumptions.names));
    }
    setElements(input, name, given, graph.inputs[index].shape || !input.shape.empty());
  }
}

void bindAssumptions(const InputRequest& request, Assumptions& assumptions) {
  assumptions.trustDeclared = request.trustDeclared;
  for (const auto& [name, value] : request.bounds) {
    const Expr bound = parseSize(value, assumptions.names, "--bound");
    if (bound.bounds().hi < 0) throw BadInput(fmt::format("--bound: {} is negative; give a size", quote(value)));
    assumptions.bounds[name] = bound;
  }
  for (const auto& [name, output] : request.assumed) {
    Value& value = assumptions.outputs[name] = {.type = output.type};
    for (const Formula& size : output.shape)
      value.shape.push_back(maximum(parseSize(size, assumptions.names, "--assume"), 0));
  }
}

void bindConstraints(const InputRequest& request, const NamedExprs& names, Domain& domain) {
  const auto height = domain.find(AxisRole::Height);
  const auto width = domain.find(AxisRole::Width);
  if (!request.res.boxes.empty() && height && width) {
    domain.constraints.push_back(
        request.res.allow(domain.dimensions[*height].symbol, domain.dimensions[*width].symbol));
  }
  for (const std::string& text : request.where) {
    domain.constraints.push_back(parseCondition(text, names, "--where"));
    if (domain.constraints.back() == 0) {
      throw BadInput(fmt::format("--where: no shape in the ranges meets {}; loosen it", quote(text)));
    }
  }
  llvm::erase_value(domain.constraints, Expr(1));
}

}  // namespace

Binding bindInputs(const SourceGraph& graph, const InputLayout& layout, const InputRequest& request, Model& model) {
  model.pool = std::make_unique<ExprPool>();
  Binding binding;
  NamedExprs& names = binding.assumptions.names;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    Value& input = binding.inputs.emplace_back(Value{.type = graph.inputs[i].type, .form = graph.inputs[i].form});
    for (const DeclaredDim& dim : layout.inputs[i].declared) input.shape.push_back(dim.size.value_or(0));
  }
  const auto place = [&](const AxisGroup& group, Expr size) {
    for (const AxisGroup::Place& at : group.places) binding.inputs[at.input].shape[at.axis] = size;
  };
  for (const AxisGroup& group : layout.groups) {
    if (group.formula.empty()) place(group, addDimension(group.dimension, model, names));
  }
  for (const AxisGroup& group : layout.groups) {
    if (group.formula.empty()) continue;
    const Expr size = maximum(parseSize(group.formula, names, "--dim"), 0);
    place(group, size);
    for (const std::string& alias : group.dimension.aliases) names.emplace_back(alias, size);
    model.derived.push_back(fmt::format("{} = {}", group.dimension.name, group.formula));
  }
  bindValues(graph, request, model, binding);
  bindAssumptions(request, binding.assumptions);
  bindConstraints(request, names, model.domain);
  return binding;
}

}  // namespace memplan
