#include "cli/report/model_report.h"
#include "cli/report/plan_report.h"
#include "core/expr_printer.h"

namespace memplan {
namespace {

void writeSettings(JsonWriter& json, const Runtime& runtime) {
  json.object("settings", [&] {
    for (const auto& [key, value] : runtime.settings()) json.field(key, value);
  });
}

void writeOrder(JsonWriter& json, const Plan& plan, const RunOrder& order) {
  json.field("process", plan.runtime->describeVariant(order.variant));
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
  constexpr size_t kListed = 32;
  json.field("bytes", plan.live.bytes).field("basis", nameOf(plan.liveBasis));
  writePoint(json, "at", plan.domain, plan.live.witness);
  json.field("node", plan.peakStep().name).field("at_bytes", plan.live.witnessBytes);
  if (!plan.peakPhase().empty()) json.field("phase", plan.peakPhase());
  json.field("boxes", plan.live.boxes.size()).field("solver_lemmas", plan.confirmedLemmas);
  std::vector<BufferId> buffers = plan.buffersAtPeak();
  buffers.resize(std::min(buffers.size(), kListed));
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

void writeTuned(JsonWriter& json, const TunedPlan& tuned) {
  json.field("max_batch", tuned.maxBatch);
  writeSettings(json, *tuned.runtime);
  json.field("reserved_bytes", tuned.reserved.bytes).field("region_bytes", tuned.reserved.order.regionBytes);
  json.field("fits", tuned.fits).field("exhaustive", tuned.reserved.exhaustive);
  json.field("max_batch_region_bytes", tuned.maxBatch > 0 ? std::optional(tuned.maxBatchRegionBytes) : std::nullopt);
}

void writeFigures(JsonWriter& json, const Plan& plan) {
  json.field("weights_bytes", plan.weightBytes());
  json.object("live", [&] { writeLive(json, plan); });
  json.object("reserved", [&] {
    json.field("bytes", plan.reserved.bytes).field("basis", nameOf(plan.reservedBasis));
    json.field("orders_tried", plan.reserved.ordersTried).field("runs_tried", plan.reserved.runsTried);
    json.field("exhaustive", plan.reserved.exhaustive);
    writeOrder(json, plan, plan.reserved.order);
  });
  json.object("overhead", [&] {
    json.field("bytes", plan.overhead.bytes).field("basis", nameOf(plan.overhead.basis));
    json.field("context_bytes", plan.overhead.parts.contextBytes)
        .field("workspace_bytes", plan.overhead.parts.workspaceBytes);
    json.field("host_bytes", plan.overhead.hostBytes).field("margin_bytes", plan.overhead.marginBytes);
  });
  json.field("total_bytes", plan.totalBytes());
  plan.tuned ? json.object("tuned", [&] { writeTuned(json, *plan.tuned); }) : json.field("tuned", nullptr);
  plan.failure ? json.object("failure", [&] { writeOrder(json, plan, *plan.failure); })
               : json.field("failure", nullptr);
  plan.reserved.leak ? json.object("leak", [&] { writeOrder(json, plan, *plan.reserved.leak); })
                     : json.field("leak", nullptr);
  const auto writeSizeLimit = [&] {
    json.object("dims", [&] {
      for (const size_t i : plan.sizeLimit->dimensions)
        json.field(plan.domain.dimensions[i].name, plan.sizeLimit->value);
    });
    json.field("tuned", plan.sizeLimit->tuned);
  };
  plan.sizeLimit ? json.object("would_fit", writeSizeLimit) : json.field("would_fit", nullptr);
  json.object("runtime", [&] {
    json.field("description", plan.runtime->description());
    writeSettings(json, *plan.runtime);
  });
}

}  // namespace

void writePlan(JsonWriter& json, const std::string& path, const Model& model, const Plan& plan) {
  json.field("verdict", nameOf(plan.verdict));
  if (plan.verdict == Verdict::Undecided) json.field("reason", plan.doubt);
  json.field("model", path).field("batch", plan.batch).field("max_batch", plan.maxBatch);
  json.field("budget_bytes", plan.budgetBytes);
  json.field("device", plan.device.empty() ? std::nullopt : std::optional(plan.device));
  const auto writeSmallest = [&] { json.field("name", plan.smallestDevice->name).field("batch", plan.deviceBatch); };
  plan.smallestDevice != nullptr ? json.object("smallest_device", writeSmallest)
                                 : json.field("smallest_device", nullptr);
  if (plan.runtime) {
    writeFigures(json, plan);
  } else {
    for (const char* key : {"weights_bytes", "live", "reserved", "overhead", "total_bytes", "tuned", "failure", "leak",
                            "would_fit", "runtime"}) {
      json.field(key, nullptr);
    }
  }
  const bool rejects = plan.validity.acceptsNothing || plan.batchIsRejected;
  json.field("fails_at", rejects && !plan.validity.rules.empty() ? std::optional(plan.validity.rules.back().cause.node)
                                                                 : std::nullopt);
  writeValidity(json, model, plan.validity);
  writeModelFacts(json, model);
  json.field("notes", planNotes(model, plan));
}

void writeAdvice(JsonWriter& json, const TorchAdvice& advice) {
  json.field("dies_at_batch", advice.diesAtBatch);
  json.array("advice", [&] {
    for (const PlannedChange& change : advice.changes) {
      json.object([&] {
        json.field("change", change.change).field("flags", change.flags).field("live_bytes", change.liveBytes);
        json.field("fits", change.fits).field("max_batch", change.maxBatch);
      });
    }
  });
}

}  // namespace memplan
