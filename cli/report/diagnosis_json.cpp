#include "cli/report/diagnosis_report.h"
#include "cli/report/model_report.h"

namespace memplan {
namespace {

std::optional<std::string_view> unlessEmpty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void writeFinding(JsonWriter& json, const Diagnosis::Finding& finding) {
  json.field("cause", nameOf(finding.cause)).field("evidence", finding.evidence).field("step", finding.step);
  json.field("site", unlessEmpty(finding.site));
}

void writeLoggedFailure(JsonWriter& json, const LogFacts::Entry& entry) {
  const LoggedFailure& failure = entry.failure;
  json.field("reporter", unlessEmpty(nameOf(failure.reporter))).field("memory", unlessEmpty(nameOf(failure.memory)));
  json.field("stage", unlessEmpty(nameOf(failure.stage))).field("outcome", nameOf(failure.outcome));
  json.field("node", unlessEmpty(failure.node))
      .field("process", unlessEmpty(failure.process))
      .field("times", entry.times);
  json.object("figures", [&] {
    for (const auto& [quantity, figure] : failure.figures) json.field(nameOf(quantity), figure.value);
    if (!failure.processBytes.empty()) json.field(nameOf(Quantity::SomeProcess), failure.processBytes);
  });
}

void writeRequestMatch(JsonWriter& json, const Model& model, const RequestMatch& match) {
  constexpr std::string_view kKinds[] = {"activation", "weight", "workspace"};
  const Tensor& tensor = model.graph.tensors[match.tensor];
  json.field("tensor", tensor.name).field("kind", kKinds[static_cast<size_t>(match.kind)]);
  json.field("dtype", nameOf(tensor.type)).field("bytes", match.bytes);
  json.field("shape", Evaluator(tensor.boundedShape()).at(match.point));
  match.point.empty() ? void(json.object("dims", [] {})) : writePoint(json, "dims", model.domain, match.point);
}

void writeLoaderForecast(JsonWriter& json, const LoaderForecast& forecast) {
  json.field("load_seconds", forecast.facts.loadSeconds).field("step_seconds", forecast.facts.stepSeconds);
  json.field("idle_share", forecast.idleShare).field("workers_needed", forecast.workersNeeded);
  json.field("cores_allow", forecast.coresAllow).field("faster_gpu_speedup", forecast.fasterGpuSpeedUp);
  json.array("choices", [&] {
    for (const LoaderForecast::Choice& choice : forecast.choices) {
      json.object([&] {
        json.field("workers", choice.workers)
            .field("batches_per_second", choice.batchesPerSecond)
            .field("host_bytes", choice.hostBytes);
      });
    }
  });
  const auto writeCache = [&] {
    json.field("bytes", forecast.cache->bytes)
        .field("fits", forecast.cache->fits)
        .field("speedup", forecast.cache->speedUp);
  };
  forecast.cache ? json.object("cache", writeCache) : json.field("cache", nullptr);
}

}  // namespace

void DiagnosisReport::write(JsonWriter& json) const {
  writeFinding(json, diagnosis.findings.front());
  json.array("others", [&] {
    for (size_t i = 1; i < diagnosis.findings.size(); ++i)
      json.object([&] { writeFinding(json, diagnosis.findings[i]); });
  });
  json.field("source", diagnosis.source).field("device", diagnosis.device);
  json.field("peak_allocated_bytes", diagnosis.peakAllocatedBytes)
      .field("peak_reserved_bytes", diagnosis.peakReservedBytes);
  json.field("capacity_bytes", diagnosis.capacityBytes);
  json.field("failed_request_bytes", diagnosis.failedRequest ? std::optional(std::vector{diagnosis.failedRequest->lo,
                                                                                         diagnosis.failedRequest->hi})
                                                             : std::nullopt);
  json.field("growth_bytes_per_step", diagnosis.growthPerStep).field("dies_at_step", diagnosis.diesAtStep);
  json.array("fixes", [&] {
    for (const Fix& fix : diagnosis.fixes)
      json.object([&] {
        json.field("change", fix.change)
            .field("reserved_bytes", fix.reservedBytes)
            .field("avoids_failure", fix.avoidsFailure);
      });
  });
  json.array("matches", [&] {
    for (const RequestMatch& match : matched.matches) json.object([&] { writeRequestMatch(json, *model, match); });
  });
  json.field("plan_command", unlessEmpty(planCommand));
  json.array("failures", [&] {
    for (const LogFacts::Entry& entry : diagnosis.failures) json.object([&] { writeLoggedFailure(json, entry); });
  });
  json.field("unlisted_failures", diagnosis.unlistedFailures);
  const auto writeReplay = [&] {
    json.field("starts_empty", diagnosis.replay->startsEmpty)
        .field("reservations", diagnosis.replay->reservations)
        .field("reproduced", diagnosis.replay->reproduced);
  };
  diagnosis.replay ? json.object("replay", writeReplay) : json.field("replay", nullptr);
  diagnosis.loader ? json.object("loader", [&] { writeLoaderForecast(json, *diagnosis.loader); })
                   : json.field("loader", nullptr);
  json.field("doubts", diagnosis.doubts);
}

}  // namespace memplan
