#include "cli/plan_flags.h"

#include <fmt/core.h>

#include <filesystem>

#include "cli/tracer/traced_model.h"
#include "core/error.h"
#include "core/protected_files.h"
#include "core/text.h"
#include "planner/length_advice.h"

namespace memplan {

ModelView viewOf(const Model& model) {
  ModelView view{&model.graph, &model.domain, model.batchIsOpen};
  if (!model.bakedNode.empty()) {
    view.doubt = fmt::format(
        "node {} holds the old size, so a new export would need other figures than these; "
        "export the model again, and plan that file",
        quote(model.bakedNode));
  }
  return view;
}

void PlanFlags::declare(std::vector<Flag>& flags) {
  model.declare(flags);
  sizes.declare(flags);
  budget.declare(flags);
  runtime.declare(flags);
}

void PlanFlags::declareEffort(std::vector<Flag>& flags) {
  flags.push_back({"--effort", "N", "Walk the allocator's states more finely; nobody should need it", &effort});
}

Job PlanFlags::job() const {
  constexpr int64_t kMostEffort = 1000;
  const ModelKind kind = kindOfModel(model.path);
  RuntimeFlags ofSession = runtime;
  if (kind == ModelKind::GenAi) ofSession.torch.generate.clear();
  Job job{model.path, model.parse(), budget.parse(), ofSession.parse(isModule(kind)),
          effort.empty() ? 1 : static_cast<int>(parseCount(effort, "--effort", kMostEffort))};
  job.runtime.allowsUnknownScratch = !job.budget.bytes;
  if (kind == ModelKind::SavedTrace) {
    protectInput(model.path);
    TracedJob saved;
    std::tie(traces, saved) = readTraceFile(model.path);
    saved.fillIn(job.runtime);
  }
  if (kind == ModelKind::GenAi) {
    if (job.runtime.kind != RuntimeKind::OrtCuda || job.runtime.tuned || job.runtime.concurrency > 1)
      throw BadInput(
          "a GenAI folder is planned as GenAI runs it on CUDA; for --runtime, --tuned or --concurrency, name its ONNX "
          "file");
    genAi.emplace(model.path, job.runtime);
  }
  runtime.torch.requireConsistent(job.runtime.torch);
  return job;
}

std::optional<NamedModule> PlanFlags::namedModule(const Job& job) const {
  NamedModule module{kindOfModel(model.path), model.path, model.folder, model.trustsCode};
  if (!isModule(module.kind) || module.kind == ModelKind::SavedTrace) return std::nullopt;
  for (const auto& [name, size] : job.inputs.dims) module.dimensions.push_back(name);
  for (const Named<int64_t>& run : job.inputs.points)
    for (const auto& [name, size] : run) module.dimensions.push_back(name);
  if (!job.inputs.res.boxes.empty() || !sizes.resize.empty())
    module.dimensions.insert(module.dimensions.end(), {"height", "width"});
  if (!sizes.path.empty()) module.dimensions.emplace_back("(sizes)");
  return module;
}

SourceModel PlanFlags::read(const Job& job) const {
  if (const auto module = namedModule(job)) {
    protectInput(std::filesystem::path(model.path) / "config.json");
    traces = traceInPython(*module, TracedJob::of(job.runtime));
  }
  if (genAi) return ModelFlags{.path = genAi->modelPath()}.read();
  return traces ? sourceOf(traces) : model.read();
}

SizedModel PlanFlags::loadAsGiven(const Job& job, const SourceModel& source, SizesFlags::Sides sides) const {
  if (genAi) {
    const int64_t newTokens = runtime.torch.parse().newTokens;
    SizedModel sized = sizes.load(genAi->complete(job.inputs, source, newTokens, !sizes.path.empty()), source, sides);
    sized.model.name = std::filesystem::absolute(genAi->modelPath()).lexically_normal().parent_path().filename();
    sized.model.assumptions.push_back(genAi->describe());
    return sized;
  }
  if (!source.traces) return sizes.load(job.inputs, source, sides);
  const bool hasSizes = !sizes.path.empty() || !sizes.resize.empty();
  SizedModel sized =
      sizes.load(hasSizes ? job.inputs : withDefaultRanges(job.inputs, source.traces->outline()), source, sides);
  attachTraces(sized.model, source.traces, job, /*isSaved=*/!namedModule(job));
  return sized;
}

SizedModel PlanFlags::load(const Job& job, const SourceModel& source, SizesFlags::Sides sides) const {
  Job searching = job;
  searching.inputs.searchBatch = true;
  return loadAsGiven(searching, source, sides);
}

PlannedModel PlanFlags::plan(const Job& job, const SourceModel& source, PlanExtras extras) const {
  PlannedModel planned{load(job, source)};
  planned.plan = makePlan(viewOf(planned.model), job, extras);
  warnOfRejectedSamples(planned, planned.plan.validity);
  if (const auto wider =
          extras.advice && planned.plan.runtime ? withEveryLength(planned.model, source, job) : std::nullopt)
    adviseLengths(planned.plan, viewOf(*wider), "seq");
  return planned;
}

Model PlanFlags::loadTensors() const {
  if (kindOfModel(model.path) == ModelKind::Onnx) return model.load();
  const Job whole = job();
  Model loaded = load(whole, read(whole)).model;
  if (!loaded.graph.traced) return loaded;
  const auto traced = loadRuntime(loaded.graph, whole.runtime);
  for (const Buffer& buffer : traced->program().buffers) {
    const auto id = static_cast<TensorId>(loaded.graph.tensors.size());
    Tensor& tensor = loaded.graph.tensors.emplace_back();
    tensor.name = fmt::format("{} #{}", buffer.name, id);
    tensor.type = DataType::UInt8;
    tensor.shape = {buffer.bytes};
    tensor.origin = Tensor::Origin::Computed;
    loaded.graph.main.nodes.push_back({.name = tensor.name, .outputs = {id}});
  }
  return loaded;
}

std::string PlanFlags::formatTraceFile(const Model& planned) const {
  Named<Interval> ranges;
  for (const auto& [name, size] : planned.graph.traced->dimensions)
    if (name != "batch" || !planned.batchIsOpen) ranges.emplace_back(name, size.bounds());
  return traces->formatFile(planned.graph.traced->scope, ranges);
}

}  // namespace memplan
