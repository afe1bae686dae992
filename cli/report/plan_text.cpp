#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include "cli/report/model_report.h"
#include "cli/report/plan_headline.h"
#include "cli/report/plan_report.h"
#include "cli/report/text_layout.h"
#include "cli/torch_flags.h"
#include "core/byte_size.h"
#include "core/expr_printer.h"
#include "core/text.h"
#include "job/trace.h"

namespace memplan {
namespace {

std::string describePart(const Model& model, const Plan& plan, Buffer::Kind kind) {
  const auto perToken = kind == Buffer::Kind::Cache ? cacheBytesPerToken(model, plan) : std::nullopt;
  if (perToken)
    return fmt::format("at the peak; {} for each token, and {} at the end", formatBytes(*perToken),
                       formatBytes(evaluate(plan.runtime->facts().cacheBytes, plan.live.witness)));
  if (kind == Buffer::Kind::Cache)
    return formatBytes(evaluate(plan.runtime->facts().cacheBytes, plan.live.witness) / plan.batch) +
           " for each request";
  return kind == Buffer::Kind::OptimizerState ? plan.job.runtime.torch.optimizer : "at the peak";
}

std::string budgetTable(const Model& model, const Plan& plan) {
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
  std::vector<std::vector<std::string>> rows = {
      {"weights", formatBytes(plan.weightBytes()), model.graph.traced ? "from the model" : "from the file"}};
  int64_t activations = plan.live.bytes - plan.weightBytes();
  for (const auto& [key, kind] : kLiveParts) {
    if (const auto bytes = plan.bytesAtPeak(kind)) {
      rows.push_back({llvm::join(llvm::split(key, '_'), " "), formatBytes(*bytes), describePart(model, plan, kind)});
      activations -= *bytes;
    }
  }
  rows.push_back({"activations", formatBytes(activations), liveBasis});
  int64_t slack = plan.fit.reservedBytes - plan.live.bytes;
  if (const auto& workspace = plan.workspace) {
    const int64_t added = std::min(workspace->addedBytes, slack);
    slack -= added;
    rows.push_back({"workspace", formatBytes(added),
                    fmt::format("estimated: cuDNN takes at most {} in node {}", formatBytes(workspace->bytes),
                                shortName(plan.runtime->program().steps[workspace->step].name, 40))});
  }
  const std::optional<int64_t> budget = plan.job.budget.bytes;
  rows.insert(
      rows.end(),
      {{"allocator slack", formatBytes(slack),
        plan.fit.holds ? fmt::format("{}: {}", nameOf(plan.reservedBasis), describeEvidence(plan.fit)) : "not known"},
       {"overhead", formatBytes(overhead.bytes), overheadBasis},
       {"total", formatBytes(plan.totalBytes()),
        !plan.fit.holds ? "at the least"
        : budget        ? "of " + formatBytes(*budget)
                        : ""}});
  return "Memory" + formatTable(rows, "lrl", "          ").substr(6);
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
  if (plan.failure() == nullptr || plan.obstacle->fit.method != Fit::Method::States) return "";
  const RunOrder& order = *plan.failure();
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
  const std::string& variant = plan.runtime->facts().variants[order.variant];
  return labelled(
             plan.verdict == Verdict::Fits ? "Beyond" : "Fails",
             {fmt::format(
                 "{} in this order{}{}:", plan.verdict == Verdict::Fits ? "the next batch fails" : "memory runs out",
                 variant.empty() ? "" : " (" + variant + ")",
                 order.shapes.size() > listed ? fmt::format(", last of {} runs (all in --json)", order.shapes.size())
                                              : "")}) +
         formatTable(rows, "lrl", "          ");
}

std::string adviceSection(const Plan& plan) {
  std::vector<std::vector<std::string>> rows;
  for (const Advice& change : plan.advice) {
    if (change.kind != Advice::Kind::Change) continue;
    const std::string effect = change.maxBatch > 0      ? fmt::format("batch {}", withCommas(*change.maxBatch))
                               : !plan.job.budget.bytes ? ""
                               : change.fits            ? "fits"
                                                        : "does not fit";
    rows.push_back({formatBytes(change.liveBytes), effect, printable(change.summary),
                    printable(flagsForChange(plan.job, change.job))});
  }
  if (rows.empty()) return "";
  return labelled("Changes", {fmt::format("what is live with each, against {} now, and what then fits:",
                                          formatBytes(plan.live.bytes))}) +
         formatTable(rows, "rlll", "          ");
}

}  // namespace

std::optional<int64_t> cacheBytesPerToken(const Model& model, const Plan& plan) {
  const int64_t bytes = evaluate(plan.runtime->facts().cacheBytes, plan.live.witness);
  if (bytes == 0 || !model.graph.traced) return std::nullopt;
  const Named<Expr>& dimensions = model.graph.traced->dimensions;
  const auto sizeOf = [&](std::string_view name, int64_t otherwise) {
    const auto found = findNamed(dimensions, name);
    return found != dimensions.end() ? evaluate(found->second, plan.live.witness) : otherwise;
  };
  // The last new token is never fed back, unless a decoder of its own started with one more.
  const int64_t fed = plan.job.runtime.torch.newTokens - (model.graph.traced->source->outline().decodesApart ? 0 : 1);
  return bytes / std::max<int64_t>(sizeOf("batch", 1) * (sizeOf("seq", 0) + std::max<int64_t>(fed, 0)), 1);
}

std::vector<std::string> planNotes(const Model& model, const Plan& plan) {
  std::vector<std::string> notes = plan.runtime ? plan.runtime->facts().caveats : std::vector<std::string>();
  if (!llvm::all_of(model.graph.tensors, [](const Tensor& tensor) { return tensor.hasExactShape(); })) {
    notes.emplace_back("Sizes that the data decides count at their bounds, so real runs may need less.");
  }
  if (plan.workspace && plan.workspace->addedBytes > 0 && plan.job.budget.capability == 0)
    notes.emplace_back("cuDNN's workspace is that of the worst of the common cards; --gpu would sharpen it.");
  if (plan.job.budget.bytes && plan.job.budget.device.empty() && plan.runtime && plan.runtime->facts().usesGpu()) {
    if (std::string note = describeNominalSize(*plan.job.budget.bytes); !note.empty()) notes.push_back(std::move(note));
  }
  return notes;
}

std::string describePlan(const Model& model, const Plan& plan, bool colour) {
  std::string text = planHeadline(model, plan, colour) + "\n";
  if (plan.runtime && !plan.validity.rules.empty()) {
    text +=
        styled("The model rejects part of the range. This plan covers only the valid part.", Tone::Doubtful, colour) +
        "\n";
  }
  if (model.resized) text += "The file fixes other sizes: the model must be exported again to run at these.\n";
  for (const std::string& line : plan.runtime ? planRemedies(plan) : std::vector<std::string>()) text += line + "\n";
  text += labelled("Valid", describeSizeRules(model.domain, plan.validity)) + labelled("Assumes", model.assumptions);
  text += "\n" + describeInputs(model) + describeRange(model, plan.runtime ? plan.domain : model.domain);
  if (!plan.runtime) return text;
  return text + labelled("Runtime", {describeRuntime(*plan.runtime)}) + budgetTable(model, plan) + peakSection(plan) +
         growthSection(plan) + failureSection(plan) + adviceSection(plan) + labelled("Notes", planNotes(model, plan));
}

}  // namespace memplan
