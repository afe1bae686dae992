#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/report/leak_notes.h"
#include "cli/report/model_report.h"
#include "cli/report/plan_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/expr_printer.h"
#include "core/text.h"

namespace memplan {
namespace {

bool hasBatch(const Plan& plan) { return plan.domain.find(AxisRole::Batch).has_value(); }

std::string describeMaxBatch(const Model& model, const Plan& plan) {
  const IntSet& values = plan.validity.accepted.dimensions[*plan.domain.find(AxisRole::Batch)].values;
  const bool atEnd = *plan.maxBatch == values.hull().hi;
  const char* reason = !atEnd                             ? ""
                       : !model.batchIsOpen               ? ", where its range ends"
                       : *plan.maxBatch >= limits::kBatch ? ", where the search ends"
                                                          : ", the most that the model and the constraints allow";
  return fmt::format("the largest safe batch is {}{}", withCommas(*plan.maxBatch), reason);
}

std::string headline(const std::string& path, const Model& model, const Plan& plan, bool colour) {
  const std::string name = printable(path.substr(path.find_last_of('/') + 1));
  const std::string doesNotFit = styled("Does not fit", Tone::Bad, colour);
  if (!plan.runtime)
    return fmt::format("{}: {} accepts no shape in the range.", styled("Rejected", Tone::Bad, colour), name);
  if (plan.verdict == Verdict::Undecided) {
    return fmt::format("{}: {}.", styled("Undecided", Tone::Doubtful, colour), plan.doubt);
  }
  const std::string largest = plan.maxBatch > 0 ? "; " + describeMaxBatch(model, plan) : "";
  if (plan.batchIsRejected) {
    return fmt::format("{}: {} does not accept batch {}{}.", styled("Rejected", Tone::Bad, colour), name, plan.batch,
                       largest);
  }
  const std::string atBatch = hasBatch(plan) ? fmt::format(" at batch {}", withCommas(plan.batch)) : "";
  const std::string needs = fmt::format("{} needs {}{}", name, formatBytes(plan.totalBytes()), atBatch);
  if (!plan.budgetBytes) {
    if (plan.verdict != Verdict::Fits)
      return fmt::format("{}: {} breaks the runtime's own limit{}.", doesNotFit, name, atBatch);
    return styled(needs, Tone::Strong, colour) + ". Add --vram for a verdict" +
           (model.batchIsOpen ? " and the largest batch." : ".");
  }
  const std::string budget =
      formatBytes(*plan.budgetBytes) + (plan.device.empty() ? "" : " (" + printable(plan.device) + ")");
  if (plan.verdict != Verdict::Fits) return fmt::format("{} in {}: {}{}.", doesNotFit, budget, needs, largest);
  return fmt::format("{}: {} in {}{}{}.", styled("Fits", Tone::Good, colour), name, budget,
                     plan.maxBatch == plan.batch ? "" : atBatch, largest);
}

std::vector<std::string> remedies(const Plan& plan) {
  std::vector<std::string> lines;
  const bool nothingFits = plan.verdict == Verdict::DoesNotFit && plan.budgetBytes && !plan.batchIsRejected &&
                           plan.maxBatch.value_or(0) == 0;
  if (nothingFits && plan.weightBytes() + plan.overhead.bytes >= *plan.budgetBytes) {
    lines.push_back(fmt::format("No batch size or input size can help: the weights alone take {}, and the overhead {}.",
                                formatBytes(plan.weightBytes()), formatBytes(plan.overhead.bytes)));
  }
  if (nothingFits && lines.empty() && plan.peakPhase() == "optimizer step")
    lines.emplace_back(
        "No batch size can help: the peak is in the optimizer's step, of weights, gradients and state alone.");
  if (plan.tuned && plan.tuned->runtime != plan.runtime) {
    const TunedPlan& tuned = *plan.tuned;
    const std::string needs = formatBytes(tuned.totalBytes);
    const int64_t region = tuned.maxBatch > 0 ? tuned.maxBatchRegionBytes : tuned.reserved.order.regionBytes;
    const std::string effect = tuned.maxBatch > 0
                                   ? fmt::format("the largest batch is {}", withCommas(*tuned.maxBatch))
                                   : fmt::format("it {}needs {}", tuned.fits && nothingFits ? "fits, and " : "", needs);
    lines.push_back(fmt::format("With the tuned settings (--tuned) {}{}.", effect,
                                region > 0 ? ", with one region of " + formatBytes(region) + " (--emit ort)" : ""));
  }
  if (plan.sizeLimit) {
    std::vector<std::string> names;
    for (const size_t dimension : plan.sizeLimit->dimensions) names.push_back(plan.domain.dimensions[dimension].name);
    lines.push_back(fmt::format("{}{} up to {} would fit{}.", hasBatch(plan) ? "At the least batch, " : "A ",
                                printable(join(names, " and ")), plan.sizeLimit->value,
                                plan.sizeLimit->tuned ? " with the tuned settings" : ""));
  }
  if (const Device* device = plan.smallestDevice) {
    lines.push_back(fmt::format("The smallest listed card that holds it{} is {} ({}).",
                                hasBatch(plan) ? fmt::format(" at batch {}", withCommas(plan.deviceBatch)) : "",
                                device->name, formatBytes(device->totalBytes)));
  }
  return lines;
}

std::string describeSearch(const Plan& plan) {
  const ReservedResult& reserved = plan.reserved;
  const std::string_view basis = nameOf(plan.reservedBasis);
  const char* which = reserved.exhaustive ? "every shape" : "a search over shapes";
  if (plan.runtime->wantsRegion()) {
    return fmt::format("{}: one region of {} holds {}", basis, formatBytes(reserved.order.regionBytes), which);
  }
  if (!plan.runtime->hasHistory())
    return fmt::format("{}: the worst of {}", basis, counted(reserved.runsTried, "shape"));
  return fmt::format("{}: the worst of {} ({})", basis, counted(reserved.ordersTried, "order"),
                     counted(reserved.runsTried, "run"));
}

std::string budgetTable(const Plan& plan) {
  const Overhead& overhead = plan.overhead;
  std::string overheadBasis(nameOf(overhead.basis));
  if (overhead.parts.contextBytes > 0)
    overheadBasis += ": context and libraries " + formatBytes(overhead.parts.contextBytes);
  if (overhead.parts.workspaceBytes > 0) overheadBasis += ", workspace " + formatBytes(overhead.parts.workspaceBytes);
  if (overhead.hostBytes > 0) overheadBasis += ", the host's weights " + formatBytes(overhead.hostBytes);
  if (overhead.marginBytes > 0) overheadBasis += ", margin for error " + formatBytes(overhead.marginBytes);
  const std::string liveBasis =
      plan.liveBasis == Basis::Proved ? "proved over the whole range"
      : plan.liveBasis == Basis::Bounded
          ? "bounded: the worst shape found has " + formatBytes(plan.live.witnessBytes - plan.weightBytes())
          : "estimated";
  const std::string rows = formatTable(
      {{"weights", formatBytes(plan.weightBytes()), "from the file"},
       {"activations", formatBytes(plan.live.bytes - plan.weightBytes()), liveBasis},
       {"allocator slack", formatBytes(plan.reserved.bytes - plan.live.bytes), describeSearch(plan)},
       {"overhead", formatBytes(overhead.bytes), overheadBasis},
       {"total", formatBytes(plan.totalBytes()), plan.budgetBytes ? "of " + formatBytes(*plan.budgetBytes) : ""}},
      "lrl", "          ");
  return "Memory" + rows.substr(6);
}

std::string peakSection(const Plan& plan) {
  constexpr size_t kListed = 3;
  const Step step = plan.peakStep();
  std::string text = labelled(
      "Peak", {fmt::format("{}{}in node {}{}",
                           plan.live.witness.empty() ? "" : "at " + plan.domain.format(plan.live.witness) + ", ",
                           plan.peakPhase().empty() ? "" : fmt::format("in the {}, ", plan.peakPhase()),
                           shortName(step.name, 56), step.op.empty() ? "" : " (" + printable(step.op) + ")")});
  std::vector<BufferId> buffers = plan.buffersAtPeak();
  buffers.resize(std::min(buffers.size(), kListed));
  const AllocationProgram& program = plan.runtime->program();
  std::vector<Expr> sizes;
  for (const BufferId buffer : buffers) llvm::append_range(sizes, program.buffers[buffer].shape);
  ExprPrinter printer(sizes);
  std::vector<std::vector<std::string>> rows;
  for (const BufferId id : buffers) {
    const Buffer& buffer = program.buffers[id];
    const bool hasShape = !buffer.shape.empty();
    rows.push_back({formatBytes(plan.worst.bufferBytes[id]), shortName(buffer.name, 52),
                    printable(hasShape ? printer.print(buffer.shape) : printer.print(buffer.bytes) + " bytes")});
  }
  std::vector<std::string> definitions;
  for (const auto& [name, formula] : printer.definitions()) definitions.push_back(name + " = " + formula);
  return text + formatTable(rows, "rll", "          ") +
         (definitions.empty() ? "" : labelled("", {"with " + shortName(join(definitions, ", "), 300)}));
}

std::string growthSection(const Plan& plan) {
  const int64_t peak = plan.live.witnessBytes - plan.weightBytes();
  std::vector<std::string> parts;
  for (const Growth& growth : plan.growth) {
    const Dimension& dimension = plan.domain.dimensions[growth.dimension];
    const int64_t worst = plan.live.witness[growth.dimension];
    const int64_t smaller = growth.liveBytes - plan.weightBytes();
    parts.push_back(dimension.role == AxisRole::Batch
                        ? fmt::format("{} for each sample", formatBytes((peak - smaller) / (worst - growth.value)))
                        : fmt::format("x{:.1f} from {} {} to {}",
                                      static_cast<double>(peak) / std::max<double>(smaller, 1),
                                      printable(dimension.name), growth.value, worst));
  }
  return parts.empty() ? "" : labelled("Growth", {join(parts, "; ")});
}

std::string failureSection(const Plan& plan) {
  const size_t listed = plan.verdict == Verdict::Fits ? 3 : 6;
  if (!plan.failure || !plan.runtime->hasHistory()) return "";
  const RunOrder& order = *plan.failure;
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < order.shapes.size(); ++i) {
    const RunOutcome& outcome = order.outcomes[i];
    if (i + listed < order.shapes.size()) continue;
    const std::string node = outcome.step ? shortName(plan.runtime->program().steps[*outcome.step].name, 36) : "";
    const std::string event = !outcome.step ? (outcome.oom ? "the weights do not fit" : "")
                              : outcome.oom
                                  ? fmt::format("out of memory for {} at {}", formatBytes(outcome.requestBytes), node)
                                  : "jumps at " + node;
    rows.push_back({plan.domain.format(order.shapes[i]), formatBytes(outcome.reservedBytes), event});
  }
  const std::string variant = plan.runtime->describeVariant(order.variant);
  return labelled(
             plan.verdict == Verdict::Fits ? "Beyond" : "Fails",
             {fmt::format(
                 "{} in this order{}{}:", plan.verdict == Verdict::Fits ? "the next batch fails" : "memory runs out",
                 variant.empty() ? "" : " (" + variant + ")",
                 order.shapes.size() > listed ? fmt::format(", last of {} runs (all in --json)", order.shapes.size())
                                              : "")}) +
         formatTable(rows, "lrl", "          ");
}

std::string adviceSection(const Plan& plan, const TorchAdvice& advice) {
  if (advice.changes.empty()) return "";
  std::vector<std::vector<std::string>> rows;
  for (const PlannedChange& change : advice.changes) {
    const std::string effect = change.maxBatch > 0 ? fmt::format("batch {}", withCommas(*change.maxBatch))
                               : !plan.budgetBytes ? ""
                               : change.fits       ? "fits"
                                                   : "does not fit";
    rows.push_back({formatBytes(change.liveBytes), effect, printable(change.change), printable(change.flags)});
  }
  return labelled("Changes", {fmt::format("what is live with each, against {} now, and about what then fits:",
                                          formatBytes(plan.live.bytes))}) +
         formatTable(rows, "rlll", "          ");
}

std::vector<std::string> lesserNotes(const Model& model, const Plan& plan) {
  std::vector<std::string> notes = plan.runtime ? plan.runtime->caveats() : std::vector<std::string>();
  if (!llvm::all_of(model.graph.tensors, [](const Tensor& tensor) { return tensor.hasExactShape(); })) {
    notes.emplace_back("Sizes that the data decides count at their bounds, so real runs may need less.");
  }
  if (plan.budgetBytes && plan.device.empty() && plan.runtime && plan.runtime->usesGpu()) {
    if (std::string note = describeNominalSize(*plan.budgetBytes); !note.empty()) notes.push_back(std::move(note));
  }
  return notes;
}

}  // namespace

std::vector<std::string> planNotes(const Model& model, const Plan& plan) {
  std::vector<std::string> notes = leakNotes(plan);
  llvm::append_range(notes, lesserNotes(model, plan));
  return notes;
}

std::string describePlan(const std::string& path, const Model& model, const Plan& plan, const TorchAdvice& advice,
                         bool colour) {
  std::string text = headline(path, model, plan, colour) + "\n";
  if (plan.runtime && !plan.validity.rules.empty()) {
    text +=
        styled("The model rejects part of the range. This plan covers only the valid part.", Tone::Doubtful, colour) +
        "\n";
  }
  if (model.resized) text += "The file fixes other sizes: the model must be exported again to run at these.\n";
  for (const std::string& line : leakNotes(plan)) text += line + "\n";
  for (const std::string& line : plan.runtime ? remedies(plan) : std::vector<std::string>()) text += line + "\n";
  if (advice.diesAtBatch)
    text += fmt::format(
        "If every batch's outputs stay, memory runs out near batch number {}, or sample {}; smaller batches get there "
        "too.\n",
        withCommas(*advice.diesAtBatch), withCommas(*advice.diesAtBatch * plan.batch));
  text += labelled("Valid", describeSizeRules(model.domain, plan.validity)) + labelled("Assumes", model.assumptions);
  text += "\n" + describeInputs(model) + describeRange(model, plan.runtime ? plan.domain : model.domain);
  if (!plan.runtime) return text;
  std::string runtime = plan.runtime->description();
  for (const auto& [key, value] : plan.runtime->settings()) runtime += fmt::format(", {}={}", key, value);
  return text + labelled("Runtime", {runtime}) + budgetTable(plan) + peakSection(plan) + growthSection(plan) +
         failureSection(plan) + adviceSection(plan, advice) + labelled("Notes", lesserNotes(model, plan));
}

}  // namespace memplan
