#include <fmt/format.h>

#include "cli/report/diagnosis_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string describeFinding(const Diagnosis::Finding& finding, bool colour) {
  constexpr std::string_view kTitles[] = {
      "No single cause", "Cache (harmless)",  "Fragmentation",      "One large request",           "Retained tensors",
      "The data loader", "Another process",   "A configured limit", "The weights do not fit",      "Workspace",
      "The KV cache",    "The host's memory", "A corrupt size",     "A skipped tactic (a warning)"};
  const bool isHarmless = finding.cause == Cause::Cache || finding.cause == Cause::SkippedTactic;
  const Tone tone = finding.cause == Cause::None ? Tone::Strong : isHarmless ? Tone::Good : Tone::Bad;
  std::vector<std::string> place;
  if (!finding.process.empty()) place.push_back(printable(finding.process));
  if (finding.step) place.push_back(fmt::format("step {}", *finding.step));
  if (!finding.site.empty()) place.push_back(printable(finding.site));
  return fmt::format("{}: {}{}.", styled(kTitles[static_cast<size_t>(finding.cause)], tone, colour), finding.evidence,
                     place.empty() ? "" : " (" + join(place, ", ") + ")");
}

std::string describeLoader(const LoaderForecast& forecast) {
  const LoaderFacts& facts = forecast.facts;
  std::vector<std::string> lines = {fmt::format(
      "{} would keep the GPU busy{}.", counted(forecast.workersNeeded, "worker"),
      !forecast.coresAllow
          ? "; add --cores to see whether they have room"
          : fmt::format(", {} the {} {}", *forecast.coresAllow ? "and" : "but", counted(*facts.cores, "core"),
                        *forecast.coresAllow ? "allow that" : "leave no room for that and the loop"))};
  lines.push_back(
      forecast.fasterGpuSpeedUp < 1.02
          ? "A faster GPU would not help at all."
          : fmt::format("A GPU twice as fast would give {:.2f} times the throughput.", forecast.fasterGpuSpeedUp));
  if (const auto& cache = forecast.cache) {
    lines.push_back(fmt::format(
        "The decoded data takes {}{}. Cached, it gives {}{:.2f} times the throughput.", formatBytes(cache->bytes),
        !cache->fits ? ""
                     : fmt::format(", which {} in {} of RAM", *cache->fits ? "fits" : "does not fit",
                                   formatBytes(*facts.ramBytes)),
        facts.cachedLoadSeconds ? "" : "up to ", cache->speedUp));
  }
  std::vector<std::vector<std::string>> rows = {
      {"workers", "batches/s", facts.batchBytes ? "host memory for batches" : "", ""}};
  for (const LoaderForecast::Choice& choice : forecast.choices) {
    rows.push_back({std::to_string(choice.workers), fmt::format("{:.2f}", choice.batchesPerSecond),
                    choice.hostBytes ? formatBytes(*choice.hostBytes) : "",
                    choice.workers == facts.workers.value_or(0) ? "now" : ""});
  }
  return labelled("Loader", lines) + formatTable(rows, "rrrl", "          ");
}

std::string describeRequestMatch(const Model& model, const RequestMatch& match) {
  const Tensor& tensor = model.graph.tensors[match.tensor];
  const std::string place = match.point.empty() ? "" : " at " + model.domain.format(match.point);
  if (match.kind == RequestMatch::Kind::Workspace)
    return fmt::format("{} is the workspace of the convolution that makes {}{}", formatBytes(match.bytes),
                       shortName(tensor.name, 48), place);
  return fmt::format("{} is {} {}: {}{}{}", formatBytes(match.bytes),
                     fmt::join(Evaluator(tensor.boundedShape()).at(match.point), " x "), nameOf(tensor.type),
                     match.kind == RequestMatch::Kind::Weight ? "the weight " : "", shortName(tensor.name, 48), place);
}

std::vector<std::string> describeRequestMatches(const DiagnosisReport& report) {
  const RequestMatches& matched = report.matched;
  std::vector<std::string> lines;
  if (!report.model) return lines;
  const LoggedFailure* failure = report.diagnosis.failures.empty() ? nullptr : &report.diagnosis.failures[0].failure;
  const bool wasLoading = failure != nullptr && failure->stage == Stage::Loading;
  if (failure != nullptr && !failure->node.empty() && !wasLoading && matched.node == nullptr)
    lines.emplace_back("The model has no node of that name; it may be another model, or a node that the runtime made.");
  for (const RequestMatch& match : matched.matches) lines.push_back(describeRequestMatch(*report.model, match));
  if (!matched.isComplete) {
    lines.emplace_back("The ranges are too wide to search to the end; narrow them, or give --batch.");
  } else if (matched.matches.empty()) {
    lines.emplace_back(wasLoading ? "None of the model's weights has that size; it may be several that were fused."
                                  : "None of the model's tensors has that size in these ranges; it may be a kernel's "
                                    "scratch memory, or a block for a whole run.");
  }
  return lines;
}

}  // namespace

std::string DiagnosisReport::text(bool colour) const {
  std::vector<std::string> others;
  for (size_t i = 1; i < diagnosis.findings.size(); ++i)
    others.push_back(describeFinding(diagnosis.findings[i], colour));
  if (diagnosis.unlistedFailures > 0)
    others.push_back(fmt::format("And {}.", counted(diagnosis.unlistedFailures, "more report")));
  std::string read = diagnosis.source + (diagnosis.device ? fmt::format(", device {}", *diagnosis.device) : "");
  if (diagnosis.peakReservedBytes)
    read += fmt::format("; at most {} allocated and {} reserved", formatBytes(*diagnosis.peakAllocatedBytes),
                        formatBytes(*diagnosis.peakReservedBytes));
  if (diagnosis.replay && diagnosis.replay->startsEmpty)
    read += fmt::format(". The replay reproduces {} of its {}", diagnosis.replay->reproduced,
                        counted(diagnosis.replay->reservations, "reservation"));
  std::vector<std::string> fixes;
  for (const Fix& fix : diagnosis.fixes) {
    fixes.push_back(fix.reservedBytes
                        ? fmt::format("{}: {} reserved in a replay{}", fix.change, formatBytes(*fix.reservedBytes),
                                      fix.avoidsFailure ? ", with no failure" : "")
                        : fix.change);
  }
  // On one line, so that it can be pasted.
  const std::string plan =
      planCommand.empty() ? "" : fmt::format("\nTo plan a size that is safe:\n  {}\n", planCommand);
  return describeFinding(diagnosis.findings.front(), colour) + "\n\n" + labelled("Also", others) +
         labelled("Read", {read}) + labelled("Matches", describeRequestMatches(*this)) + labelled("Fixes", fixes) +
         (diagnosis.loader ? describeLoader(*diagnosis.loader) : "") + labelled("Unsure", diagnosis.doubts) + plan;
}

}  // namespace memplan
