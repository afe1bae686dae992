#include <fmt/format.h>

#include "cli/report/diagnosis_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string describeFinding(const Diagnosis::Finding& finding, bool colour) {
  constexpr std::string_view kTitles[] = {"No single cause",  "Cache (harmless)", "Fragmentation",
                                          "One large tensor", "Retained tensors", "The data loader"};
  const Tone tone = finding.cause == Cause::None    ? Tone::Strong
                    : finding.cause == Cause::Cache ? Tone::Good
                                                    : Tone::Bad;
  std::vector<std::string> place;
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

}  // namespace

std::string DiagnosisReport::text(bool colour) const {
  std::vector<std::string> others;
  for (size_t i = 1; i < diagnosis.findings.size(); ++i)
    others.push_back(describeFinding(diagnosis.findings[i], colour));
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
  std::vector<std::string> tensors;
  for (const RequestMatch& match : matches) {
    const Tensor& tensor = model->graph.tensors[match.tensor];
    tensors.push_back(fmt::format("{} is {} {}: {}{}", formatBytes(match.bytes),
                                  fmt::join(Evaluator(tensor.boundedShape()).at(match.point), " x "),
                                  nameOf(tensor.type), shortName(tensor.name, 48),
                                  match.point.empty() ? "" : " at " + model->domain.format(match.point)));
  }
  if (model && matches.empty())
    tensors.emplace_back(
        "None of the model's tensors has that size in these ranges; it may be a workspace, or a block for a whole "
        "run.");
  return describeFinding(diagnosis.findings.front(), colour) + "\n\n" + labelled("Also", others) +
         labelled("Read", {read}) + labelled("Matches", tensors) + labelled("Fixes", fixes) +
         (diagnosis.loader ? describeLoader(*diagnosis.loader) : "") + labelled("Unsure", diagnosis.doubts);
}

}  // namespace memplan
