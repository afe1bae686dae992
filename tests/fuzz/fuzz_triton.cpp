// Any bytes as the config.pbtxt of a repository's model. BadInput and Undecided are the only ways to fail.
#include <cstdlib>
#include <filesystem>

#include "core/error.h"
#include "cost_models/ort/ort_settings.h"
#include "tests/fuzz/scratch_folder.h"
#include "triton/ort_backend.h"
#include "triton/repository.h"
#include "triton/request_shapes.h"

namespace memplan {
namespace {

struct ScratchRepository : ScratchFolder {
  ScratchRepository() {
    for (const char* version : {"1", "010", "configs"}) std::filesystem::create_directories(path() + "/m/" + version);
    write("m/2/model.onnx", "not read");
  }
};

SourceModel modelOfTwoInputs() {
  const DeclaredDim batch{.name = "batch"};
  return {.graph = {.inputs = {{"x", DataType::Float32, DeclaredShape{batch, {3}, {.name = "h"}, {.name = "w"}}},
                               {"ids", DataType::Int64, DeclaredShape{batch, {.name = "seq"}}}},
                    .outputs = {{"y"}},
                    .nodes = {{.name = "y", .op = "Relu", .opset = 21, .inputs = {"x"}, .outputs = {"y"}}}}};
}

void readConfig(std::string_view bytes) {
  static const ScratchRepository repository;
  static const SourceModel source = modelOfTwoInputs();
  repository.write("m/config.pbtxt", bytes);
  const triton::StoredModel stored = triton::readRepository(repository.path(), "").front();
  for (const int64_t version : stored.versions) stored.fileOf(version, 75);
  triton::ignoredSettings(stored.config);
  parseOrtSettings({.settings = triton::sessionSettings(stored.config, /*onGpu=*/true)});
  const triton::RequestShapes shapes = triton::requestShapes(stored.config, source.graph, 4);
  InputRequest request{.dims = shapes.dims};
  for (const std::string& axis : shapes.openAxes) request.dims.emplace_back(axis, AxisSize{IntSet({1, 8})});
  const Model model = importModel(source, request);
  triton::requireWarmupWithin(stored.config, model);
  if (triton::gatheredInputBytes(model.graph, model.domain) <= 0) std::abort();
}

}  // namespace
}  // namespace memplan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    memplan::readConfig({reinterpret_cast<const char*>(data), size});
  } catch (const memplan::BadInput&) {
  } catch (const memplan::Undecided&) {
  }
  return 0;
}
