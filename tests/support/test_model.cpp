#include "tests/support/test_model.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <onnx/defs/parser.h>

#include "core/envelope.h"
#include "core/error.h"
#include "core/expr_printer.h"
#include "core/text.h"

namespace memplan::test {
namespace {

/// The names between the brackets of "float[batch,3]".
std::vector<std::string> dimensionNamesIn(const std::string& type) {
  std::vector<std::string> names;
  const size_t open = type.find('[');
  if (open == std::string::npos) return names;
  for (const std::string_view size : split(std::string_view(type).substr(open + 1, type.find(']') - open - 1), ',')) {
    if (!size.empty() && std::isalpha(static_cast<unsigned char>(size.front())) != 0) names.emplace_back(size);
  }
  return names;
}

std::string describeOutputs(const Model& model, size_t count) {
  if (model.graph.rejectsEverything()) return "rejected: " + model.graph.requirements.back().what;
  std::vector<std::string> parts;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& output = tensorNamed(model, fmt::format("y{}", i));
    parts.push_back(std::string(nameOf(output.type)) + shapeText(output));
  }
  for (const Requirement& requirement : model.graph.requirements)
    parts.push_back("if " + toString(requirement.condition));
  std::string text = join(parts, " ");
  // The importer calls "n", "h" and "w" by their roles; a test reads better in the names that it gave.
  for (const Dimension& dimension : model.domain.dimensions) {
    if (dimension.role == AxisRole::Other || dimension.aliases[1].ends_with(']')) continue;
    text = llvm::join(llvm::split(text, dimension.name), dimension.aliases[1]);
  }
  return text;
}

}  // namespace

std::string modelBytes(const std::string& text, int opset) {
  const std::string header =
      fmt::format(R"(<ir_version: 8, opset_import: ["" : {}, "com.microsoft" : 1, "ai.onnx.ml" : 3]> )", opset);
  const std::string whole = trim(text).starts_with('<') ? text : header + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model.SerializeAsString();
}

Model importText(const std::string& text, const InputTexts& request, int opset) {
  return importModel(parseModel(modelBytes(text, opset)), request.parse());
}

std::string sourcePath(const std::string& relative) { return MEMPLAN_SOURCE_DIR "/" + relative; }

std::string zooPath(const std::string& name) { return MEMPLAN_SOURCE_DIR "/models_zoo/" + name + ".onnx"; }

Model importZoo(const std::string& name, const InputTexts& request) {
  return importModel(readModel(zooPath(name)), request.parse());
}

const Tensor& tensorNamed(const Model& model, const std::string& name) {
  const auto found = llvm::find_if(model.graph.tensors, [&](const Tensor& tensor) { return tensor.name == name; });
  if (found == model.graph.tensors.end()) throw std::logic_error("no tensor " + name);
  return *found;
}

std::string shapeText(const Value& value) {
  std::vector<std::string> sizes;
  for (const Expr size : value.shape) {
    const auto upper = upperEnvelope(size);
    sizes.push_back((size.isDataDependent() ? "<=" : "") + (upper ? toString(*upper) : "?"));
  }
  return "[" + join(sizes, ", ") + "]";
}

std::string shapeText(const Model& model, const std::string& tensor) { return shapeText(tensorNamed(model, tensor)); }

std::string infer(const std::string& op, const std::vector<std::string>& inputs, const NodeCase& options) {
  InputTexts request{.dims = options.dims};
  std::vector<std::string> declarations;
  std::vector<std::string> constants;
  std::vector<std::string> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = arguments.emplace_back(fmt::format("x{}", i));
    if (const size_t brace = inputs[i].find('{'); brace != std::string::npos) {
      constants.push_back(fmt::format("{} {} = {}", inputs[i].substr(0, brace), name, inputs[i].substr(brace)));
    } else if (!inputs[i].empty()) {
      declarations.push_back(inputs[i] + " " + name);
      for (const std::string& dimension : dimensionNamesIn(inputs[i])) {
        const auto ranges = [&](const std::string& dim) { return dim.starts_with(dimension + "="); };
        if (llvm::none_of(request.dims, ranges)) request.dims.push_back(dimension + "=2..1000");
      }
    }
  }
  std::vector<std::string> outputs;
  for (size_t i = 0; i < options.outputs; ++i) outputs.push_back(fmt::format("y{}", i));
  onnx::ModelProto model;
  model.ParseFromString(modelBytes(fmt::format("g ({}) => (float y0) {} {{ {} = {}({}) }}", join(declarations, ", "),
                                               constants.empty() ? "" : "<" + join(constants, ", ") + ">",
                                               join(outputs, ", "), op, join(arguments, ", ")),
                                   options.opset));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].empty()) model.mutable_graph()->mutable_node(0)->set_input(static_cast<int>(i), "");
  }
  try {
    return describeOutputs(importModel(parseModel(model.SerializeAsString()), request.parse()), options.outputs);
  } catch (const BadInput& error) {
    return std::string("bad input: ") + error.what();
  } catch (const Undecided& error) {
    return std::string("undecided: ") + error.what();
  }
}

}  // namespace memplan::test
