#include "cli/report/model_report.h"
#include "cli/report/ort_settings_json.h"
#include "cli/report/plan_report.h"
#include "cli/torch_flags.h"
#include "core/expr_printer.h"

namespace memplan {
namespace {

void writeOrder(JsonWriter& json, const Plan& plan, const RunOrder& order) {
  json.field("process", plan.runtime->facts().variants[order.variant]);
  json.array("order", [&] {
    for (size_t i = 0; i < order.shapes.size(); ++i) {
      const RunOutcome& outcome = order.outcomes[i];
      json.object([&] {
        writePoint(json, "dims", plan.domain, order.shapes[i]);
        json.field("reserved_bytes", outcome.reservedBytes).field("oom", outcome.oom);
        json.field("node",
                   outcome.step ? std::optional(plan.runtime->program().steps[*outcome.step].name) : std::nullopt);
        json.field("request_bytes", outcome.requestBytes);
      });
    }
  });
}

void writeLive(JsonWriter& json, const Plan& plan) {
  json.field("bytes", plan.live.bytes).field("basis", nameOf(plan.liveBasis));
  writePoint(json, "at", plan.domain, plan.live.witness);
  json.field("node", plan.peakStep().name).field("at_bytes", plan.live.witnessBytes);
  if (!plan.peakPhase().empty()) json.field("phase", plan.peakPhase());
  for (const auto& [key, kind] : kLiveParts)
    if (const auto bytes = plan.bytesAtPeak(kind)) json.field(std::string(key) + "_bytes", *bytes);
  json.field("boxes", plan.live.boxes.size()).field("solver_lemmas", plan.confirmedLemmas);
  std::vector<BufferId> buffers = plan.buffersAtPeak();
  buffers.resize(std::min(buffers.size(), kListedPeakTensors));
  json.array("tensors", [&] {
    for (const BufferId id : buffers) {
      const Buffer& buffer = plan.runtime->program().buffers[id];
      std::vector<std::string> formula;
      for (const Expr size : buffer.shape) formula.push_back(toString(size));
      json.object([&] {
        json.field("name", buffer.name).field("bytes", plan.worst.bufferBytes[id]).field("formula", formula);
      });
    }
  });
  json.array("growth", [&] {
    for (const Growth& growth : plan.growth) {
      json.object([&] {
        json.field("dim", plan.domain.dimensions[growth.dimension].name);
        json.field("value", growth.value).field("bytes", growth.liveBytes);
      });
    }
  });
}

void writeTuned(JsonWriter& json, const Advice& tuned) {
  json.field("max_batch", tuned.maxBatch);
  writeSettings(json, *tuned.runtime);
  json.field("reserved_bytes", std::max(tuned.fit.reservedBytes, tuned.liveBytes))
      .field("region_bytes", tuned.fit.regionBytes);
  json.field("fits", tuned.fits).field("exhaustive", tuned.fit.exhaustive);
  json.field("max_batch_region_bytes", tuned.maxBatch > 0 ? std::optional(tuned.maxBatchRegionBytes) : std::nullopt);
}

/// An object for what `pointer` points to, or null.
template <typename Pointer, typename Write>
void writeOrNull(JsonWriter& json, std::string_view key, const Pointer& pointer, Write write) {
  pointer ? json.object(key, [&] { write(*pointer); }) : json.field(key, nullptr);
}

std::optional<std::string> textOrNull(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void writeObstacle(JsonWriter& json, const Plan& plan, const Answer& obstacle) {
  json.field("setting", textOrNull(obstacle.fit.bindingSetting)).field("cause", textOrNull(obstacle.fit.cause));
  writeOrNull(json, "refusal", obstacle.refusal, [&](const Refusal& refusal) {
    json.field("node", refusal.limit.node).field("op", refusal.limit.op).field("reason", refusal.limit.what);
    writePoint(json, "at", plan.domain, refusal.shape);
  });
}

void writeChanges(JsonWriter& json, const Plan& plan) {
  json.field("dies_at_batch", plan.diesAtBatch);
  json.array("advice", [&] {
    for (const Advice& change : plan.advice) {
      if (change.kind != Advice::Kind::Change) continue;
      json.object([&] {
        json.field("change", change.summary).field("flags", flagsForChange(plan.job, change.job));
        json.field("live_bytes", change.liveBytes).field("fits", change.fits).field("max_batch", change.maxBatch);
      });
    }
  });
}

void writeGeneration(JsonWriter& json, const Model& model, const Plan& plan) {
  json.field("new_tokens", plan.job.runtime.torch.newTokens);
  json.field("cache_bytes", evaluate(plan.runtime->facts().cacheBytes, plan.live.witness));
  json.field("cache_bytes_per_token", cacheBytesPerToken(model, plan));
  writeOrNull(json, "longest_prompt", plan.longestPrompt, [&](const LongestPrompt& longest) {
    json.field("tokens", longest.tokens).field("batch", longest.batch).field("fills_context", longest.fillsContext);
  });
}

void writeFigures(JsonWriter& json, const Plan& plan) {
  json.field("weights_bytes", plan.weightBytes());
  json.object("live", [&] { writeLive(json, plan); });
  json.object("reserved", [&] {
    writeReserved(json, plan.fit, *plan.runtime);
    writeOrder(json, plan, plan.fit.order);
  });
  writeOrNull(json, "workspace", plan.workspace, [&](const WorkspacePeak& workspace) {
    json.field("bytes", workspace.bytes).field("basis", nameOf(Basis::Estimated));
    json.field("node", plan.runtime->program().steps[workspace.step].name).field("added_bytes", workspace.addedBytes);
  });
  json.object("overhead", [&] {
    json.field("bytes", plan.overhead.bytes).field("basis", nameOf(plan.overhead.basis));
    json.field("context_bytes", plan.overhead.parts.contextBytes)
        .field("workspace_bytes", plan.overhead.parts.workspaceBytes);
    json.field("host_bytes", plan.overhead.hostBytes).field("margin_bytes", plan.overhead.marginBytes);
  });
  json.field("total_bytes", plan.totalBytes()).field("needed_bytes", plan.neededBytes);
  writeOrNull(json, "tuned", plan.adviceOf(Advice::Kind::Tuned), [&](const Advice& tuned) { writeTuned(json, tuned); });
  writeOrNull(json, "failure", plan.failure(), [&](const RunOrder& order) { writeOrder(json, plan, order); });
  writeOrNull(json, "limit", plan.obstacle, [&](const Answer& obstacle) { writeObstacle(json, plan, obstacle); });
  writeOrNull(json, "would_fit", plan.adviceOf(Advice::Kind::SmallerShapes), [&](const Advice& smaller) {
    json.object("dims", [&] {
      for (const auto& [name, most] : smaller.job.inputs.atMost) json.field(name, most);
    });
    json.field("tuned", smaller.job.runtime.tuned);
  });
  json.object("runtime", [&] {
    const RuntimeFacts& facts = plan.runtime->facts();
    json.field("name", nameOf(plan.job.runtime.kind)).field("description", facts.description);
    json.field("version", facts.version ? std::optional(facts.version->toString()) : std::nullopt);
    writeSettings(json, *plan.runtime);
  });
}

}  // namespace

void writeReserved(JsonWriter& json, const Fit& fit, const Runtime& runtime) {
  constexpr std::string_view kMethods[] = {"shapes", "region", "states"};
  json.field("bytes", fit.reservedBytes);
  json.field("basis", nameOf(runtime.facts().isEstimate ? Basis::Estimated : Basis::Simulated));
  json.field("method", kMethods[static_cast<size_t>(fit.method)]);
  json.field("orders_tried", fit.states).field("runs_tried", fit.runs).field("exhaustive", fit.exhaustive);
}

void writePlan(JsonWriter& json, const std::string& path, const Model& model, const Plan& plan) {
  json.field("verdict", nameOf(plan.verdict));
  if (plan.verdict == Verdict::Undecided) json.field("reason", plan.doubt);
  json.field("model", path).field("batch", plan.batch).field("max_batch", plan.maxBatch);
  json.field("budget_bytes", plan.job.budget.bytes).field("device", textOrNull(plan.job.budget.device));
  writeOrNull(json, "smallest_device", plan.adviceOf(Advice::Kind::OtherCard),
              [&](const Advice& card) { json.field("name", card.job.budget.device).field("batch", plan.batch); });
  if (plan.runtime) {
    writeFigures(json, plan);
    if (plan.job.runtime.torch.newTokens > 0) json.object("generation", [&] { writeGeneration(json, model, plan); });
  } else {
    for (const char* key : {"weights_bytes", "live", "reserved", "overhead", "total_bytes", "tuned", "failure", "limit",
                            "workspace", "needed_bytes", "would_fit", "runtime"}) {
      json.field(key, nullptr);
    }
  }
  const bool rejects = plan.validity.acceptsNothing || plan.batchIsRejected;
  json.field("fails_at", rejects && !plan.validity.rules.empty() ? std::optional(plan.validity.rules.back().cause.node)
                                                                 : std::nullopt);
  writeValidity(json, model, plan.validity);
  writeModelFacts(json, model);
  json.field("notes", planNotes(model, plan));
  writeChanges(json, plan);
}

}  // namespace memplan
