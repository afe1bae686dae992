// Any text as the values of flags. Each line is one flag: a letter that chooses it, then its value.
#include <cstdlib>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/expr_printer.h"
#include "core/text.h"
#include "cost_models/runtime.h"
#include "job/input_syntax.h"
#include "onnx_import/import.h"

namespace memplan {
namespace {

/// An image, a sequence, a value that steers a shape, a size that the data decides, and an unknown operator.
SourceModel modelForEveryFlag() {
  const auto named = [](const char* name) { return DeclaredDim{.name = name}; };
  const auto node = [](const char* op, std::vector<std::string> inputs, const char* output) {
    return SourceNode{.name = output, .op = op, .opset = 21, .inputs = std::move(inputs), .outputs = {output}};
  };
  const DeclaredShape image = {named("batch"), {3}, named("height"), named("width")};
  return {.graph = {
              .inputs = {{"x", DataType::Float32, image},
                         {"ids", DataType::Int64, DeclaredShape{named("batch"), named("seq")}},
                         {"n", DataType::Int64, DeclaredShape{{1}}}},
              .outputs = {{"y", DataType::Float32, image},
                          {"hits"},
                          {"wave", DataType::Float32, DeclaredShape{named("samples")}}},
              .nodes = {node("GlobalMaxPool", {"x"}, "pooled"), node("Plugin", {"pooled"}, "y"),
                        node("NonZero", {"ids"}, "hits"), node("ConstantOfShape", {"n"}, "wave")},
          }};
}

void checkRangeSurvivesPrinting(const std::string& text) {
  const IntSet set = IntSet::parse(text, "--dim");
  if (!set.empty() && IntSet::parse(set.toString(), "--dim") != set) std::abort();
}

void parseFlags(std::string_view text) {
  InputTexts request{.trustDeclared = true};
  RuntimeOptions options;
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty()) continue;
    const std::string value(line.substr(1));
    const size_t equals = std::min(value.find('='), value.size());
    if (line[0] == 'r') request.res = value;
    if (line[0] == 'd') request.dims.push_back(value);
    if (line[0] == 's') request.shapes.push_back(value);
    if (line[0] == 'v') request.values.push_back(value);
    if (line[0] == 'w') request.where.push_back(value);
    if (line[0] == 'b') request.bounds.push_back(value);
    if (line[0] == 'a') request.assumed.push_back(value);
    if (line[0] == 'p') request.points.push_back(value);
    if (line[0] == 'n') request.batch = std::max<int64_t>(parseInteger(value, "--batch"), 1);
    if (line[0] == 'N') request.searchBatch = true;
    if (line[0] == 'R') options.kind = runtimeKindNamed(value);
    if (line[0] == 'V') options.version = RuntimeVersion::parse(value);
    if (line[0] == 'S')
      options.settings.emplace_back(value.substr(0, equals), value.substr(std::min(equals + 1, value.size())));
    if (line[0] == 'm') formatBytes(parseByteSize(value, "--vram"));
    if (line[0] == 'i') checkRangeSurvivesPrinting(value);
  }
  static const SourceModel source = modelForEveryFlag();
  const Model model = importModel(source, request.parse());
  for (const std::string& point : request.points) parsePoint(model.domain, parseCoordinates(point, "--at"), "--at");
  ExprPrinter(model.domain.constraints).print(model.domain.constraints);
  if (!model.graph.rejectsEverything()) loadRuntime(model.graph, options);
}

}  // namespace
}  // namespace memplan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    memplan::parseFlags({reinterpret_cast<const char*>(data), size});
  } catch (const memplan::BadInput&) {
  } catch (const memplan::Undecided&) {
  }
  return 0;
}
