#include <fmt/core.h>

#include <list>
#include <mutex>

#include "cli/tracer/python_process.h"
#include "cli/tracer/trace_json.h"
#include "cli/tracer/trace_sources.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/torch/allocator/allocator_settings.h"

namespace memplan {
namespace {

/// A Python process with the model loaded. Only one with allocator settings sees the GPU.
class LoadedModule {
 public:
  LoadedModule(const NamedModule& module, const TracedJob& job, const nlohmann::json& allocatorSettings = nullptr)
      : name_(printable(module.name)) {
    const nlohmann::json model = {{"kind", module.kind == ModelKind::Factory ? "factory" : "checkpoint"},
                                  {"name", module.name},
                                  {"folder", module.folder},
                                  {"trusts_code", module.trustsCode}};
    description =
        ask("describe", job, {{"model", model}, {"dimensions", module.dimensions}, {"allocator", allocatorSettings}},
            "loading");
  }

  nlohmann::json ask(const char* what, const TracedJob& job, nlohmann::json question, std::string_view doing) {
    question.update({{"ask", what}, {"job", toJson(job)}});
    const std::string text = question.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    nlohmann::json answer = nlohmann::json::parse(python_.ask(text, fmt::format("{} {}", doing, name_)));
    if (answer.contains("bad_input")) throw BadInput(printable(answer["bad_input"].get<std::string>()));
    if (answer.contains("undecided")) throw Undecided(printable(answer["undecided"].get<std::string>()));
    return answer;
  }

  nlohmann::json description;

 private:
  std::string name_;
  PythonProcess python_;
};

class LiveTraces final : public StoredTraces {
 public:
  LiveTraces(const NamedModule& module, const TracedJob& job)
      : module_(module, job), outline_(outlineFromJson(module_.description)) {}

  const TraceOutline& outline() const override { return outline_; }

  const Trace& traceOf(const TracedJob& job, int capability, const TraceScope& scope) override {
    const std::scoped_lock lock(mutex_);
    for (const Made& made : made_)
      if (made.trace.job == job && made.trace.cards.contains(capability) && made.batches == scope.batches)
        return made.trace;
    nlohmann::json question = toJson(scope);
    question["capability"] = capability;
    const nlohmann::json answer = module_.ask("trace", job, std::move(question), "tracing");
    return made_.emplace_back(Made{scope.batches, traceFromJson(answer), answer.dump()}).trace;
  }

  std::string formatFile(const TraceScope& scope, const Named<Interval>& ranges) const override {
    nlohmann::json model = module_.description;
    model["ranges"] = toJson(ranges);
    std::vector<std::string> traces;
    for (const Made& made : made_)
      if (made.batches == scope.batches) traces.push_back(made.text);
    return fmt::format("{{\"memplan_trace\": {},\n\"model\": {},\n\"ranges\": {},\n\"traces\": [\n{}\n]}}\n",
                       kTraceFileVersion, model.dump(), toJson(scope.ranges).dump(), join(traces, ",\n"));
  }

 private:
  struct Made {
    std::vector<int64_t> batches;
    Trace trace;
    std::string text;
  };

  LoadedModule module_;
  TraceOutline outline_;
  std::mutex mutex_;
  std::list<Made> made_;
};

Reading readingFromJson(const nlohmann::json& json) {
  const std::string error = json.at("error");
  return {.result = json.at("out_of_memory") ? Reading::Result::OutOfMemory
                    : error.empty()          ? Reading::Result::Held
                                             : Reading::Result::Error,
          .allocatorBytes = json.at("reserved"),
          .deviceBytes = json.at("process"),
          .availableBytes = json.at("available"),
          .error = MessageText(error)};
}

}  // namespace

std::shared_ptr<StoredTraces> traceInPython(const NamedModule& module, const TracedJob& job) {
  return std::make_shared<LiveTraces>(module, job);
}

Trial runInPython(const NamedModule& module, const RuntimeOptions& options, const Domain& domain,
                  const std::vector<Point>& points, int64_t mostBytes, const Machine& machine) {
  const TorchJob& job = options.torch;
  std::vector<std::string> settings;
  for (const auto& [key, value] : allocatorSettingsOf(options).changed()) settings.push_back(key + ":" + value);
  nlohmann::json shapes = nlohmann::json::array();
  for (const Point& point : points) {
    nlohmann::json& shape = shapes.emplace_back(nlohmann::json::object());
    for (size_t i = 0; i < point.size(); ++i) shape[domain.dimensions[i].name] = point[i];
  }
  const nlohmann::json question = {{"points", shapes},
                                   {"most_bytes", mostBytes},
                                   {"free_bytes", machine.availableBytes},
                                   {"optimizer", job.optimizer},
                                   {"fused_optimizer", job.fusedOptimizer},
                                   {"accumulates", job.accumulates},
                                   {"kept_batches", job.keptBatches}};
  const TracedJob traced = TracedJob::of(options);
  const nlohmann::json answer =
      LoadedModule(module, traced, join(settings, ",")).ask("run", traced, question, "running");
  Trial trial;
  for (const nlohmann::json& reading : answer.at("readings")) trial.readings.push_back(readingFromJson(reading));
  return trial;
}

}  // namespace memplan
