#include "cli/report/simulation_report.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/report/model_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

using EventVisitor = llvm::function_ref<void(const Event&, int64_t bytes, int64_t liveBytes)>;

void forEachEvent(const AllocationProgram& program, const Point& point, EventVisitor visit) {
  const SizedRun run = ProgramSizer(program).at(point);
  int64_t live = program.weightBytes();
  for (const Event& event : program.events) {
    const int64_t bytes = run.bufferBytes[event.buffer];
    if (bytes > 0) visit(event, bytes, live += event.allocates ? bytes : -bytes);
  }
}

std::string describeOutcome(const AllocationProgram& program, const SimulatedRun& run) {
  const RunOutcome& outcome = run.outcome;
  const char* failure = run.failsSometimes ? "out of memory in some processes" : "out of memory";
  if (!outcome.step) return outcome.oom ? fmt::format("{}: the model does not load", failure) : "";
  return fmt::format("{} for {} at {}", outcome.oom ? failure : "grows", formatBytes(outcome.requestBytes),
                     shortName(program.steps[*outcome.step].name, 48));
}

}  // namespace

bool SimulationReport::fits() const {
  return rejection == nullptr &&
         llvm::none_of(simulation.runs, [](const SimulatedRun& run) { return run.outcome.oom; });
}

std::string SimulationReport::text(bool colour) const {
  const AllocationProgram& program = runtime.program();
  std::vector<std::vector<std::string>> rows = {{"run", "shape", "live", "reserved", ""}};
  int64_t most = 0;
  int64_t failures = 0;
  for (const SimulatedRun& run : simulation.runs) {
    const bool jumps = std::max(run.outcome.reservedBytes, run.outcome.peakReservedBytes) > most;
    const bool failsFirst = run.outcome.oom && ++failures == 1;
    if (listsOnlyJumps && !jumps && !failsFirst) continue;
    const std::string low = formatBytes(run.reservedLowBytes);
    const std::string high = formatBytes(run.outcome.reservedBytes);
    most = std::max({most, run.outcome.reservedBytes, run.outcome.peakReservedBytes});
    rows.push_back({std::to_string(&run - simulation.runs.data() + 1), model.domain.format(run.point),
                    formatBytes(run.peakLiveBytes), low == high ? high : low + " to " + high,
                    describeOutcome(program, run)});
  }
  const auto failed = llvm::find_if(simulation.runs, [](const SimulatedRun& run) { return run.outcome.oom; });
  const Overhead overhead = overheadOf(runtime, budget);
  std::string text;
  if (failed != simulation.runs.end()) {
    text = fmt::format("{} at run {}.\n", styled("Out of memory", Tone::Bad, colour),
                       failed - simulation.runs.begin() + 1);
  } else if (rejection == nullptr) {
    text =
        fmt::format("{}{} reserved at the most, beside an overhead of {} ({}).\n",
                    budget.bytes ? styled("Fits", Tone::Good, colour) + " in " + formatBytes(*budget.bytes) + ": " : "",
                    formatBytes(most), formatBytes(overhead.bytes), nameOf(overhead.basis));
  }
  if (rejection != nullptr) {
    text += fmt::format("{}: {}.\n", styled("Rejected", Tone::Bad, colour),
                        describeRejection(model.domain, *rejection, rejectedShape));
  }
  const std::string region = simulation.regionBytes > 0 ? "; one region of " + formatBytes(simulation.regionBytes) : "";
  text +=
      "\n" + describeInputs(model) + labelled("Assumes", model.assumptions) +
      labelled("Runtime", {runtime.facts().description + "; weights " + formatBytes(program.weightBytes()) + region}) +
      labelled("Notes", runtime.facts().caveats) + "\n" + formatTable(rows, "rlrrl", "");
  if (listsOnlyJumps) {
    text += fmt::format("Of {} in the data's order, memory jumps at these{}.\n", counted(simulation.runs.size(), "run"),
                        failures > 1 ? fmt::format("; {} run out of memory", withCommas(failures)) : "");
  }
  if (!listsEvents || simulation.runs.empty()) return text;
  rows = {{"bytes", "live", "node", "buffer"}};
  forEachEvent(program, simulation.runs.front().point, [&](const Event& event, int64_t bytes, int64_t live) {
    rows.push_back({(event.allocates ? "+" : "-") + withCommas(bytes), withCommas(live),
                    printable(program.steps[event.step].name), printable(program.buffers[event.buffer].name)});
  });
  return text + "\n" + formatTable(rows, "rrll", "");
}

void SimulationReport::write(JsonWriter& json) const {
  const AllocationProgram& program = runtime.program();
  json.field("verdict", nameOf(fits() ? Verdict::Fits : Verdict::DoesNotFit));
  json.field("fails_at", rejection != nullptr ? std::optional(rejection->node) : std::nullopt);
  json.field("budget_bytes", budget.bytes).field("overhead_bytes", overheadOf(runtime, budget).bytes);
  json.field("weights_bytes", program.weightBytes()).field("region_bytes", simulation.regionBytes);
  json.array("runs", [&] {
    for (const SimulatedRun& run : simulation.runs) {
      json.object([&] {
        writePoint(json, "dims", model.domain, run.point);
        json.field("peak_live_bytes", run.peakLiveBytes).field("reserved_bytes", run.outcome.reservedBytes);
        json.field("reserved_low_bytes", run.reservedLowBytes).field("oom", run.outcome.oom);
        json.field("node", run.outcome.step ? std::optional(program.steps[*run.outcome.step].name) : std::nullopt);
        json.field("request_bytes", run.outcome.requestBytes);
      });
    }
  });
  writeModelFacts(json, model);
  json.field("notes", runtime.facts().caveats);
  if (!listsEvents || simulation.runs.empty()) return;
  json.array("events", [&] {
    forEachEvent(program, simulation.runs.front().point, [&](const Event& event, int64_t bytes, int64_t live) {
      json.object([&] {
        json.field("kind", event.allocates ? "request" : "release").field("bytes", bytes).field("live_bytes", live);
        json.field("node", program.steps[event.step].name).field("op", program.steps[event.step].op);
        json.field("buffer", event.buffer).field("name", program.buffers[event.buffer].name);
      });
    });
  });
}

}  // namespace memplan
