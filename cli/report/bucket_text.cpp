#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/report/bucket_report.h"
#include "cli/report/model_report.h"
#include "cli/report/plan_headline.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

/// As a share of the samples' own elements.
std::string paddingOf(const BucketPlan& plan, double paddedElements) {
  return fmt::format("{:.1f}%",
                     100 * (paddedElements / static_cast<double>(std::max<int64_t>(plan.realElements, 1)) - 1));
}

std::string batchCount(int64_t count) { return withCommas(count) + (count == 1 ? " batch" : " batches"); }

std::optional<std::string> describeUnplaced(const BucketReport& report, Unplaced::Cause cause) {
  constexpr size_t kNamed = 3;
  const BucketedModel& bucketed = report.bucketed;
  int64_t count = 0;
  int64_t named = 0;
  std::vector<std::string> names;
  for (const Unplaced& unplaced : bucketed.plan.unplaced) {
    if (unplaced.cause != cause) continue;
    count += unplaced.count;
    if (!bucketed.sizes && names.empty()) names.push_back("such as " + describeExtent(unplaced.size, *bucketed.axes));
  }
  if (count == 0) return std::nullopt;
  for (size_t i = 0; bucketed.sizes && i < bucketed.sizes->samples.size() && names.size() < kNamed; ++i) {
    const Sample& sample = bucketed.sizes->samples[i];
    const Unplaced* unplaced = report.unplaced(sample);
    if (unplaced == nullptr || unplaced->cause != cause) continue;
    names.push_back(
        fmt::format("{} at {}", bucketed.sizes->describe(sample), describeExtent(unplaced->size, *bucketed.axes)));
    named += sample.count;
  }
  if (bucketed.sizes && named < count) names.emplace_back("and more, all in --json");
  const bool canTune = bucketed.plan.tuned.has_value();
  return fmt::format("No bucket for {} ({}): {}.", counted(count, bucketed.sizes ? "sample" : "size"),
                     join(names, ", "),
                     cause == Unplaced::Cause::Shape
                         ? "larger than any shape that the model and the ranges allow; resize or cut the data"
                         : fmt::format("too large for the memory even alone; resize or cut the data{}",
                                       canTune ? ", or try --tuned" : ""));
}

std::string bucketHeadline(const BucketReport& report, bool colour) {
  const BucketPlan& plan = report.bucketed.plan;
  const std::string name = printable(report.path.substr(report.path.find_last_of('/') + 1));
  const std::string under = plan.configured.runtime ? " under " + plan.configured.runtime->facts().name : "";
  const std::string budget = (plan.job.budget.bytes ? " in " + formatBytes(*plan.job.budget.bytes) : "") + under;
  const std::string layout = fmt::format("{} for {}, with {} padding", counted(plan.layout.buckets.size(), "bucket"),
                                         counted(plan.placed(), report.bucketed.sizes ? "sample" : "size"),
                                         paddingOf(plan, plan.paddedElements));
  if (plan.verdict != Verdict::Fits) {
    return fmt::format("{}{}: {}{}.", styled("Does not fit", Tone::Bad, colour), budget, name,
                       plan.layout.buckets.empty() ? "" : "; " + layout);
  }
  if (!plan.job.budget.bytes)
    return styled(name + under + ": " + layout, Tone::Strong, colour) + ". Add --vram for the largest batches.";
  return fmt::format("{}: {}{}; {}.", styled("Fits", Tone::Good, colour), name, budget, layout);
}

std::string bucketTable(const BucketedModel& bucketed) {
  const BucketPlan& plan = bucketed.plan;
  const std::vector<Dimension>& dimensions = bucketed.model.domain.dimensions;
  const BucketAxes& axes = *bucketed.axes;
  const std::string sides = dimensions[axes.height].name + (axes.width ? " x " + dimensions[*axes.width].name : "");
  std::vector<std::vector<std::string>> rows = {
      {printable(sides), bucketed.sizes ? "samples" : "sizes", "batch", "live", plan.tuned ? "tuned batch" : ""}};
  const BucketBatches& together = plan.configured.together;
  for (size_t b = 0; b < plan.layout.buckets.size(); ++b) {
    rows.push_back({describeExtent(plan.layout.buckets[b], axes), withCommas(plan.counts[b]),
                    withCommas(together.batches[b]), formatBytes(together.answer.live[b].bytes),
                    plan.tuned ? withCommas(plan.tuned->together.batches[b]) : ""});
  }
  return formatTable(rows, "rrrrr");
}

std::string paddingSection(const BucketedModel& bucketed) {
  const BucketPlan& plan = bucketed.plan;
  const char* measure = plan.objective == BucketObjective::Area ? "padded size" : "estimated compute";
  std::string text = labelled(
      "Padding",
      {fmt::format("{}, against {} for one bucket of {}", paddingOf(plan, plan.paddedElements),
                   paddingOf(plan, plan.singleElements()), describeExtent(plan.single, *bucketed.axes)),
       plan.gap() == 0 ? fmt::format("optimal: the {} meets its lower bound", measure)
                       : fmt::format("the {} is within {:.2g}% of its lower bound", measure, 100 * plan.gap())});
  const auto compare = [&](const BucketSettings& settings, std::string_view prefix) -> std::string {
    if (!settings.together.fits()) return "";
    const int64_t single = settings.singleBatch;
    return fmt::format("{}{}{}", prefix, batchCount(plan.runsAt(settings.together.batches)),
                       single == 0 ? "; one bucket for all is not possible"
                                   : fmt::format(", against {} of {} for one bucket",
                                                 withCommas((plan.placed() - 1) / single + 1), withCommas(single)));
  };
  if (!bucketed.sizes || !plan.job.budget.bytes) return text;
  return text + labelled("One pass", {compare(plan.configured, ""), plan.tuned ? compare(*plan.tuned, "tuned: ") : ""});
}

std::string curveSection(const BucketPlan& plan) {
  if (plan.curve.empty()) return "";
  std::vector<std::string> points;
  for (const CurvePoint& point : plan.curve) {
    const std::string text = fmt::format("{}:{}", point.count, paddingOf(plan, point.paddedElements));
    points.push_back(point.cost == plan.layout.cost ? "[" + text + "]" : text);
  }
  return labelled("Curve", {"padding by number of buckets, with the knee in brackets; --buckets K picks another",
                            join(points, " ")});
}

std::string describeSafety(const BucketSettings& settings) {
  const Fit& fit = settings.together.answer.fit;
  return fmt::format("{} reserved, {}: {}", formatBytes(fit.reservedBytes),
                     nameOf(settings.runtime->facts().isEstimate ? Basis::Estimated : Basis::Simulated),
                     describeEvidence(fit));
}

std::string bucketMemorySection(const BucketPlan& plan) {
  const Runtime& runtime = *plan.configured.runtime;
  std::vector<std::string> memory;
  if (plan.configured.together.fits()) memory.push_back(describeSafety(plan.configured));
  if (plan.tuned && plan.tuned->together.fits())
    memory.push_back(fmt::format("tuned (--tuned, --emit {}): {}", runtime.options().isOrt() ? "ort" : "torch",
                                 describeSafety(*plan.tuned)));
  memory.push_back(fmt::format("{} of that is weights; beside it, an overhead of {} ({})",
                               formatBytes(runtime.program().weightBytes()), formatBytes(plan.overhead.bytes),
                               nameOf(plan.overhead.basis)));
  std::vector<std::string> proved;
  if (plan.coverageProved)
    proved.emplace_back(plan.unplaced.empty() ? "every size has a bucket" : "every other size has a bucket");
  if (!runtime.facts().isEstimate)
    proved.emplace_back("no bucket's live bytes exceed its figure, at any batch up to its own");
  return labelled("Runtime", {describeRuntime(runtime)}) + labelled("Memory", memory) +
         labelled("Proved", {join(proved, "; ")});
}

}  // namespace

std::vector<std::string> BucketReport::problems() const {
  const BucketPlan& plan = bucketed.plan;
  if (plan.validity.acceptsNothing) {
    const SizeRule& rule = plan.validity.rules.back();
    return {"The model accepts no shape in the range: " +
            describeRejection(bucketed.model.domain, rule.cause, rule.example) + "."};
  }
  std::vector<std::string> lines;
  const int64_t weights = plan.configured.runtime->program().weightBytes();
  if (plan.job.budget.bytes && weights + plan.overhead.bytes >= *plan.job.budget.bytes) {
    return {fmt::format("No bucket can help: the weights alone take {}, and the overhead {}.", formatBytes(weights),
                        formatBytes(plan.overhead.bytes))};
  }
  for (const Unplaced::Cause cause : {Unplaced::Cause::Shape, Unplaced::Cause::Memory})
    if (auto line = describeUnplaced(*this, cause)) lines.push_back(std::move(*line));
  if (plan.bucketsNeeded) {
    lines.push_back(
        fmt::format("The memory or the constraints allow no shape that holds all the sizes; they need {}. {}",
                    counted(*plan.bucketsNeeded, "bucket"),
                    *plan.bucketsNeeded <= kMostBuckets ? "Raise --buckets." : "Resize them, or use a step."));
  }
  const BucketBatches& together = plan.configured.together;
  if (const std::optional<Refusal>& refusal = together.answer.refusal) {
    lines.push_back(fmt::format("Even at the least batch, {}.", describeRefusal(bucketed.model.domain, *refusal)));
  } else if (!plan.layout.buckets.empty() && !together.fits()) {
    lines.push_back(
        fmt::format("Each bucket fits alone, but in one process they run out of memory even at the least batch{}.",
                    plan.tuned && plan.tuned->together.fits() ? "; with --tuned they fit" : ""));
  } else if (const auto few = llvm::count_if(together.batches, [&](int64_t batch) { return batch < wantedBatch; });
             few > 0) {
    lines.push_back(fmt::format("Batch {} is too large for {}; --max-batch sets a limit in place of a demand.",
                                *wantedBatch, counted(few, "bucket")));
  }
  return lines;
}

std::string BucketReport::text(bool colour) const {
  const BucketPlan& plan = bucketed.plan;
  std::string text = bucketHeadline(*this, colour) + "\n";
  for (const std::string& problem : problems()) text += problem + "\n";
  if (bucketed.sizes && !bucketed.sizes->skipped.empty())
    text += fmt::format("Left out, with no usable size: {}; --json names all.\n",
                        counted(bucketed.sizes->skipped.size(), "image"));
  if (bucketed.model.resized) text += "The file fixes other sizes: the model must be exported again to run at these.\n";
  if (!plan.layout.buckets.empty()) {
    text +=
        "\n" + bucketTable(bucketed) + "\n" + paddingSection(bucketed) + curveSection(plan) + bucketMemorySection(plan);
  } else {
    text += "\n";
  }
  std::vector<std::string> rules;
  for (const SizeRule& rule : plan.validity.rules)
    if (!rule.text.empty()) rules.push_back("accepted only where " + shortName(rule.text, 200));
  return text + describeInputs(bucketed.model) + labelled("Valid", rules) +
         labelled("Assumes", bucketed.model.assumptions) + labelled("Notes", notes());
}

}  // namespace memplan
