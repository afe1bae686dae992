#include "cli/report/plan_headline.h"

#include <fmt/core.h>

#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string atBatchOf(const Plan& plan) {
  return plan.domain.find(AxisRole::Batch) ? fmt::format(" at batch {}", withCommas(plan.batch)) : "";
}

std::string describeMaxBatch(const Model& model, const Plan& plan) {
  if (plan.maxBatch.value_or(0) == 0) return "";
  const bool atEnd = *plan.maxBatch == batchesOf(plan.validity.accepted).hull().hi;
  std::string reason = !atEnd                             ? ""
                       : model.batchEndsWithTrace         ? ", the largest that was traced"
                       : !model.batchIsOpen               ? ", where its range ends"
                       : *plan.maxBatch >= limits::kBatch ? ", where the search ends"
                                                          : ", the most that the model and the constraints allow";
  if (plan.verdict == Verdict::Fits && plan.obstacle) {
    if (!plan.obstacle->fit.bindingSetting.empty()) reason = ", set by " + plan.obstacle->fit.bindingSetting;
    if (plan.obstacle->refusal) reason = ", set by what the runtime's kernels take";
  }
  return fmt::format("; the largest safe batch is {}{}", withCommas(*plan.maxBatch), reason);
}

std::string describeTuning(const Plan& plan, const Advice& tuned) {
  const int64_t region = tuned.maxBatch > 0 ? tuned.maxBatchRegionBytes : tuned.fit.regionBytes;
  const int64_t total =
      tuned.fit.reservedBytes + overheadOf(*tuned.runtime, plan.job.budget, tuned.fit.reservedBytes).bytes;
  const std::string effect =
      tuned.maxBatch > 0 ? fmt::format("the largest batch is {}", withCommas(*tuned.maxBatch))
                         : fmt::format("it {}takes {}", tuned.fits && plan.verdict != Verdict::Fits ? "fits, and " : "",
                                       formatBytes(roundUpToPrintable(total)));
  return fmt::format("With the tuned settings (--tuned) {}{}.", effect,
                     region > 0 ? ", with one region of " + formatBytes(region) + " (--emit ort)" : "");
}

std::string describeSmallerShapes(const Plan& plan, const Advice& smaller) {
  const Named<int64_t>& ends = smaller.job.inputs.atMost;
  std::vector<std::string> names;
  for (const auto& [name, most] : ends) names.push_back(name);
  return fmt::format("{}{} up to {} would fit{}.", plan.domain.find(AxisRole::Batch) ? "At the least batch, " : "A ",
                     printable(join(names, " and ")), ends.front().second,
                     smaller.job.runtime.tuned ? " with the tuned settings" : "");
}

}  // namespace

std::string describeRefusal(const Domain& domain, const Refusal& refusal) {
  return fmt::format("node {} ({}) cannot run{}: {}", quote(refusal.limit.node), printable(refusal.limit.op),
                     refusal.shape.empty() ? "" : " at " + domain.format(refusal.shape), printable(refusal.limit.what));
}

std::string describeShortfall(const Plan& plan) {
  const std::string atBatch = atBatchOf(plan);
  if (plan.batchIsRejected) return fmt::format("does not accept batch {}", plan.batch);
  if (plan.obstacle && plan.obstacle->refusal)
    return "is refused: " + describeRefusal(plan.domain, *plan.obstacle->refusal);
  if (plan.obstacle && !plan.obstacle->fit.cause.empty())
    return fmt::format("runs out of memory{}, since {}", atBatch, plan.obstacle->fit.cause);
  if (plan.obstacle && !plan.obstacle->fit.bindingSetting.empty())
    return fmt::format("breaks its {}{}", plan.obstacle->fit.bindingSetting, atBatch);
  return fmt::format("needs {}{}",
                     plan.neededBytes ? formatBytes(*plan.neededBytes) : "more than " + formatBytes(plan.totalBytes()),
                     atBatch);
}

std::string planHeadline(const Model& model, const Plan& plan, bool colour) {
  const std::string& path = plan.job.modelPath;
  const Budget& budget = plan.job.budget;
  const std::string name = printable(model.name.empty() ? path.substr(path.find_last_of('/') + 1) : model.name);
  const std::string rejected = styled("Rejected", Tone::Bad, colour);
  if (!plan.runtime) return fmt::format("{}: {} accepts no shape in the range.", rejected, name);
  if (plan.verdict == Verdict::Undecided)
    return fmt::format("{}: {}.", styled("Undecided", Tone::Doubtful, colour), plan.doubt);
  const std::string largest = describeMaxBatch(model, plan);
  if (plan.batchIsRejected) return fmt::format("{}: {} {}{}.", rejected, name, describeShortfall(plan), largest);

  const std::string under = " under " + plan.runtime->facts().name;
  const std::string within = !budget.bytes
                                 ? ""
                                 : fmt::format(" in {}{}", formatBytes(*budget.bytes),
                                               budget.device.empty() ? "" : " (" + printable(budget.device) + ")");
  if (plan.verdict == Verdict::DoesNotFit) {
    return fmt::format("{}{}{}: {} {}{}.", styled("Does not fit", Tone::Bad, colour), within, under, name,
                       describeShortfall(plan), largest);
  }
  if (budget.bytes) {
    return fmt::format("{}: {}{}{}{}{}.", styled("Fits", Tone::Good, colour), name, within,
                       plan.maxBatch == plan.batch ? "" : atBatchOf(plan), under, largest);
  }
  const int64_t needed = plan.neededBytes.value_or(plan.totalBytes());
  return fmt::format(
      "{}{}. Add --vram for a verdict{}.",
      styled(fmt::format("{} needs {}{}{}", name, formatBytes(needed), atBatchOf(plan), under), Tone::Strong, colour),
      plan.totalBytes() > needed ? ", and takes " + formatBytes(plan.totalBytes()) + " where it can" : "",
      model.batchIsOpen ? " and the largest batch" : "");
}

std::vector<std::string> planRemedies(const Plan& plan) {
  std::vector<std::string> lines;
  const Budget& budget = plan.job.budget;
  const bool nothingFits =
      plan.verdict == Verdict::DoesNotFit && budget.bytes && !plan.batchIsRejected && plan.maxBatch.value_or(0) == 0;
  if (const int64_t overhead = overheadOf(*plan.runtime, budget).bytes;
      nothingFits && plan.weightBytes() + overhead >= *budget.bytes) {
    lines.push_back(fmt::format("No batch size or input size can help: the weights alone take {}, and the overhead {}.",
                                formatBytes(plan.weightBytes()), formatBytes(overhead)));
  } else if (nothingFits && plan.peakPhase() == "optimizer step") {
    lines.emplace_back(
        "No batch size can help: the peak is in the optimizer's step, of weights, gradients and state alone.");
  }
  if (plan.verdict == Verdict::Fits) {
    const std::string& cause = plan.obstacle && plan.fit.cause.empty() ? plan.obstacle->fit.cause : plan.fit.cause;
    if (!cause.empty()) lines.push_back(fmt::format("It could do with far less: {}.", cause));
    if (plan.obstacle && plan.obstacle->refusal)
      lines.push_back(fmt::format("At the next batch, {}.", describeRefusal(plan.domain, *plan.obstacle->refusal)));
  }
  if (const auto& longest = plan.longestPrompt; longest && longest->tokens > 0) {
    lines.push_back(fmt::format("At batch {}, the longest prompt is {}, with {} new ones{}.",
                                withCommas(longest->batch), counted(longest->tokens, "token"),
                                withCommas(plan.job.runtime.torch.newTokens),
                                longest->fillsContext ? ": the model's whole context" : ""));
  }
  for (const Advice& advice : plan.advice) {
    // Where the batches end before memory does, other settings show nothing.
    const bool showsNothing =
        advice.maxBatchRegionBytes == 0 && plan.maxBatch == batchesOf(plan.validity.accepted).hull().hi;
    if (advice.kind == Advice::Kind::Tuned && advice.runtime != plan.runtime && !showsNothing &&
        (advice.fit.holds || advice.maxBatch > 0))
      lines.push_back(describeTuning(plan, advice));
    if (advice.kind == Advice::Kind::SmallerShapes) lines.push_back(describeSmallerShapes(plan, advice));
    if (advice.kind == Advice::Kind::OtherCard)
      lines.push_back(fmt::format("The smallest listed card that holds it{} is {} ({}).", atBatchOf(plan),
                                  advice.job.budget.device, formatBytes(*advice.job.budget.bytes)));
  }
  if (plan.diesAtBatch) {
    lines.push_back(
        fmt::format("If every batch's outputs stay, memory runs out near batch number {}, or sample {}; smaller "
                    "batches get there too.",
                    withCommas(*plan.diesAtBatch), withCommas(*plan.diesAtBatch * plan.batch)));
  }
  return lines;
}

std::string describeEvidence(const Fit& fit) {
  if (fit.method == Fit::Method::States)
    return fmt::format("the worst of {} of the allocator ({})", counted(fit.states, "state"), counted(fit.runs, "run"));
  if (fit.method == Fit::Method::Shapes) return "the worst of " + counted(fit.runs, "run");
  return fmt::format("one region of {} holds {}", formatBytes(fit.regionBytes),
                     fit.exhaustive ? "every shape" : "a sample of shapes, with a margin");
}

std::string describeRuntime(const Runtime& runtime) {
  std::string text = runtime.facts().description;
  for (const auto& [key, value] : runtime.facts().settings) text += fmt::format(", {}={}", key, value);
  return text;
}

}  // namespace memplan
