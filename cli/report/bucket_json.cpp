#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "cli/report/bucket_report.h"
#include "cli/report/model_report.h"
#include "cli/report/ort_settings_json.h"
#include "cli/report/plan_report.h"

namespace memplan {
namespace {

void writeSides(JsonWriter& json, const BucketedModel& bucketed, Extent sides) {
  const std::vector<Dimension>& dimensions = bucketed.model.domain.dimensions;
  json.object("dims", [&] {
    json.field(dimensions[bucketed.axes->height].name, sides.height);
    if (bucketed.axes->width) json.field(dimensions[*bucketed.axes->width].name, sides.width);
  });
}

/// A cost in elements or multiply-adds, which can pass 64 bits.
void writeCost(JsonWriter& json, std::string_view key, double cost) {
  cost < 0x1p62 ? json.field(key, static_cast<int64_t>(cost)) : json.field(key, cost);
}

void writeBucketSettings(JsonWriter& json, const BucketPlan& plan, const BucketSettings& settings) {
  const Fit& fit = settings.together.answer.fit;
  json.field("batches", plan.runsAt(settings.together.batches));
  writeSettings(json, *settings.runtime);
  json.field("region_bytes", fit.regionBytes);
  json.object("reserved", [&] { writeReserved(json, fit, *settings.runtime); });
}

void writeBucket(JsonWriter& json, const BucketedModel& bucketed, size_t index) {
  const BucketPlan& plan = bucketed.plan;
  const PeakProof& live = plan.configured.together.answer.live[index];
  writeSides(json, bucketed, plan.layout.buckets[index]);
  json.field("batch", plan.configured.together.batches[index]).field("count", plan.counts[index]);
  json.field("tuned_batch", plan.tuned ? std::optional(plan.tuned->together.batches[index]) : std::nullopt);
  json.object("live", [&] {
    const Basis proof = live.isExact() ? Basis::Proved : Basis::Bounded;
    json.field("bytes", live.bytes)
        .field("basis", nameOf(plan.configured.runtime->facts().isEstimate ? Basis::Estimated : proof));
    writePoint(json, "at", bucketed.model.domain, live.witness);
  });
}

void writeSingleBucket(JsonWriter& json, const BucketedModel& bucketed) {
  const BucketPlan& plan = bucketed.plan;
  const int64_t batch = plan.configured.singleBatch;
  writeSides(json, bucketed, plan.single);
  writeCost(json, "padded_elements", plan.singleElements());
  json.field("batch", batch)
      .field("batches", batch > 0 ? std::optional((plan.placed() - 1) / batch + 1) : std::nullopt);
  json.field("tuned_batch", plan.tuned ? std::optional(plan.tuned->singleBatch) : std::nullopt);
}

void writeUnplaced(JsonWriter& json, const BucketReport& report) {
  const BucketedModel& bucketed = report.bucketed;
  const auto writeOne = [&](const Unplaced& unplaced, const Sample* sample) {
    json.object([&] {
      json.field("sample", sample != nullptr ? std::optional(bucketed.sizes->describe(*sample)) : std::nullopt);
      writeSides(json, bucketed, unplaced.size);
      json.field("count", sample != nullptr ? sample->count : unplaced.count);
      json.field("cause", unplaced.cause == Unplaced::Cause::Memory ? "memory" : "shape");
    });
  };
  if (!bucketed.sizes) {
    for (const Unplaced& unplaced : bucketed.plan.unplaced) writeOne(unplaced, nullptr);
    return;
  }
  for (const Sample& sample : bucketed.sizes->samples)
    if (const Unplaced* unplaced = report.unplaced(sample)) writeOne(*unplaced, &sample);
}

}  // namespace

const Unplaced* BucketReport::unplaced(const Sample& sample) const {
  const std::vector<Unplaced>& all = bucketed.plan.unplaced;
  const auto found = llvm::partition_point(all, [&](const Unplaced& other) { return other.size < extentOf(sample); });
  return found != all.end() && found->size == extentOf(sample) ? &*found : nullptr;
}

std::vector<std::string> BucketReport::notes() const {
  std::vector<std::string> notes = bucketed.sizes ? bucketed.sizes->notes : std::vector<std::string>();
  if (const auto& runtime = bucketed.plan.configured.runtime) llvm::append_range(notes, runtime->facts().caveats);
  if (const std::string& cause = bucketed.plan.configured.together.answer.fit.cause; !cause.empty())
    notes.push_back("Larger batches would fit, but " + cause + ".");
  return notes;
}

void BucketReport::write(JsonWriter& json) const {
  const BucketPlan& plan = bucketed.plan;
  const bool hasBuckets = !plan.layout.buckets.empty();
  json.field("verdict", nameOf(plan.verdict)).field("problems", problems()).field("model", path);
  json.field("samples", plan.samples)
      .field("elements", plan.realElements)
      .field("padded_elements", plan.paddedElements);
  json.field("objective", plan.objective == BucketObjective::Area ? "area" : "compute");
  writeCost(json, "cost", plan.layout.cost);
  writeCost(json, "lower_bound", plan.layout.lowerBound);
  json.field("gap", plan.gap()).field("coverage_proved", plan.coverageProved);
  json.array("buckets", [&] {
    for (size_t b = 0; b < plan.layout.buckets.size(); ++b) json.object([&] { writeBucket(json, bucketed, b); });
  });
  json.field("budget_bytes", plan.job.budget.bytes);
  if (hasBuckets) {
    json.field("weights_bytes", plan.configured.runtime->program().weightBytes());
    writeBucketSettings(json, plan, plan.configured);
    json.object("overhead",
                [&] { json.field("bytes", plan.overhead.bytes).field("basis", nameOf(plan.overhead.basis)); });
    json.object("single", [&] { writeSingleBucket(json, bucketed); });
  } else {
    for (const char* key : {"weights_bytes", "batches", "settings", "region_bytes", "reserved", "overhead", "single"})
      json.field(key, nullptr);
  }
  plan.tuned ? json.object("tuned", [&] { writeBucketSettings(json, plan, *plan.tuned); })
             : json.field("tuned", nullptr);
  json.array("curve", [&] {
    for (const CurvePoint& point : plan.curve) {
      json.object([&] {
        json.field("buckets", point.count).field("padded_elements", point.paddedElements);
        writeCost(json, "cost", point.cost);
      });
    }
  });
  json.field("buckets_needed", plan.bucketsNeeded);
  json.array("unplaced", [&] { writeUnplaced(json, *this); });
  json.array("skipped", [&] {
    if (!bucketed.sizes) return;
    for (const SkippedSample& skipped : bucketed.sizes->skipped)
      json.object([&] { json.field("sample", skipped.sample).field("reason", skipped.reason); });
  });
  writeModelFacts(json, bucketed.model);
  json.field("notes", notes());
}

}  // namespace memplan
