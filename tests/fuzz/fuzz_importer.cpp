// Any bytes as a model, through the importer and every runtime. BadInput and Undecided are the only ways to fail.
#include <fmt/core.h>

#include <set>

#include "core/error.h"
#include "cost_models/runtime.h"
#include "job/input_syntax.h"
#include "onnx_import/import.h"

namespace memplan {
namespace {

/// A range for each open dimension: narrow ones are tabulated, and wide ones take the rewrite rules.
InputTexts requestFor(const SourceModel& source, bool wide) {
  InputTexts request{.trustDeclared = true};
  std::set<std::string> named;
  for (const SourceValueInfo& input : source.graph.inputs) {
    if (!input.shape) continue;
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      const DeclaredDim& dim = (*input.shape)[axis];
      if (dim.size || (!dim.name.empty() && !named.insert(dim.name).second)) continue;
      request.dims.push_back(fmt::format("{}[{}]=1..{}", input.name, axis, wide ? 100'000 : 14));
    }
  }
  return request;
}

void importAndLoad(std::string_view bytes) {
  const SourceModel source = parseModel(bytes);
  const Model model = importModel(source, requestFor(source, bytes.size() % 2 == 0).parse());
  if (model.graph.rejectsEverything()) return;
  for (const char* name : {"ideal", "ort-cuda", "ort-cpu", "torch", "tensorrt"}) {
    try {
      loadRuntime(model.graph, {.kind = runtimeKindNamed(name)});
    } catch (const BadInput&) {
    } catch (const Undecided&) {
    }
  }
}

}  // namespace
}  // namespace memplan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    memplan::importAndLoad({reinterpret_cast<const char*>(data), size});
  } catch (const memplan::BadInput&) {
  } catch (const memplan::Undecided&) {
  }
  return 0;
}
