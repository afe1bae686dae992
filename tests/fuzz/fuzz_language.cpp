// Any bytes as a saved trace, or else as the config of a GenAI folder. BadInput and Undecided are the only ways to
// fail.
#include <cstdlib>

#include "cli/plan_flags.h"
#include "core/error.h"
#include "tests/fuzz/scratch_folder.h"

namespace memplan {
namespace {

void planTrace(const std::string& path) {
  const PlanFlags flags{.model = {.path = path}};
  const Job job = flags.job();
  const PlannedModel planned = flags.plan(job, flags.read(job));
  if (planned.plan.runtime && planned.plan.live.bytes < 0) std::abort();
}

SourceModel decoderOfOneLayer() {
  const DeclaredDim batch{.name = "batch"};
  const DeclaredShape past{batch, {2}, {.name = "past"}, {.name = "width"}};
  return {.graph = {.inputs = {{"input_ids", DataType::Int64, DeclaredShape{batch, {.name = "prompt"}}},
                               {"attention_mask", DataType::Int64, DeclaredShape{batch, {.name = "total"}}},
                               {"past_key_values.0.key", DataType::Float16, past}},
                    .outputs = {{"present.0.key"}},
                    .nodes = {{.name = "n",
                               .op = "Relu",
                               .opset = 21,
                               .inputs = {"past_key_values.0.key"},
                               .outputs = {"present.0.key"}}}}};
}

void loadGenAiFolder(const std::string& path) {
  static const SourceModel source = decoderOfOneLayer();
  RuntimeOptions options;
  const GenAiFolder folder(path, options);
  loadRuntime(importModel(source, folder.complete({}, source, 1, /*hasSizeList=*/false)).graph, options);
}

}  // namespace
}  // namespace memplan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const memplan::ScratchFolder scratch;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    const std::string trace = scratch.write("trace/trace.json", bytes);
    memplan::kindOfModel(trace) == memplan::ModelKind::SavedTrace
        ? memplan::planTrace(trace)
        : memplan::loadGenAiFolder(scratch.write("genai/genai_config.json", bytes));
  } catch (const memplan::BadInput&) {
  } catch (const memplan::Undecided&) {
  }
  return 0;
}
