#include "cli/report/check_report.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/report/plan_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string checkHeadline(const GateResult& result, bool colour) {
  const Verdict verdict = result.verdict();
  std::string text = verdict == Verdict::Fits         ? styled("Fits", Tone::Good, colour)
                     : verdict == Verdict::DoesNotFit ? styled("Fails", Tone::Bad, colour)
                                                      : styled("Undecided", Tone::Doubtful, colour);
  if (result.isPlanned) {
    text += fmt::format(": {} in {}", counted(result.plans.size(), "model"), formatBytes(result.totalBytes()));
    if (result.budgetBytes) text += " of " + formatBytes(*result.budgetBytes);
    if (!result.device.budget.device.empty()) text += " (" + printable(result.device.budget.device) + ")";
    std::vector<std::string> runtimes;
    for (const TenantPlan& planned : result.plans)
      if (planned.plan.runtime && !llvm::is_contained(runtimes, planned.plan.runtime->facts().name))
        runtimes.push_back(planned.plan.runtime->facts().name);
    if (!runtimes.empty()) text += " under " + join(runtimes, " and ");
    if (result.headroomBytes > 0)
      text += fmt::format(", of which {} must stay free", formatBytes(result.headroomBytes));
  }
  std::vector<std::string> problems;
  for (const GateCase& test : result.cases)
    if (test.verdict != Verdict::Fits) problems.push_back(fmt::format("{}: {}.", printable(test.name), test.message));
  if (result.file.triton.repository == result.path && verdict == Verdict::Undecided)
    problems.push_back(
        fmt::format("Start that memplan.toml with [triton] and repository = {}, and check it.", quote(result.path)));
  return text + ".\n" + labelled("Because", problems);
}

std::string times(int64_t count) { return count > 1 ? fmt::format(" x{}", count) : ""; }

std::string memoryTable(const GateResult& result) {
  std::vector<std::vector<std::string>> rows = {{"", "runtime", "batch", "weights", "live", "each", "limit"}};
  for (size_t p = 0; p < result.device.processes.size(); ++p) {
    const HostProcess& process = result.device.processes[p];
    const ProcessCost& cost = result.cost.processes[p];
    const auto addRow = [&](std::string label, int64_t bytes) {
      rows.push_back({std::move(label), "", "", "", "", formatBytes(bytes), ""});
    };
    addRow(
        "process " + (process.name.empty() ? std::to_string(p + 1) : printable(process.name)) + times(process.replicas),
        cost.bytes);
    if (cost.contextBytes > 0) addRow("- context and libraries", cost.contextBytes);
    if (cost.sharedArenaBytes > 0) addRow("- shared arena", cost.sharedArenaBytes);
    for (size_t t = 0; t < result.plans.size(); ++t) {
      const Tenant& tenant = result.device.tenants[t];
      const TenantPlan& planned = result.plans[t];
      if (tenant.process != p || !planned.plan.runtime) continue;
      const RuntimeOptions& options = tenant.job.runtime;
      const std::optional<RuntimeVersion>& version = planned.plan.runtime->facts().version;
      rows.push_back({"- " + shortName(tenant.name, 40) + times(tenant.replicas),
                      std::string(nameOf(options.kind)) + (version ? " " + version->toString() : "") +
                          (options.tuned ? ", tuned" : ""),
                      withCommas(planned.plan.batch), formatBytes(planned.plan.weightBytes()),
                      formatBytes(planned.plan.live.bytes),
                      planned.onDevice ? formatBytes(result.cost.tenantBytes[t]) : "on the host",
                      planned.limitBytes > 0 ? std::to_string(planned.limitBytes) + " *" : ""});
    }
  }
  for (const SetAside& part : result.setAside)
    rows.push_back({shortName(part.name, 42), "", "", "", "", formatBytes(part.bytes), ""});
  return formatTable(rows, "llrrrrl", "");
}

std::vector<std::string> checkNotes(const GateResult& result) {
  std::vector<std::string> notes = result.notes;
  if (llvm::any_of(result.plans, [](const TenantPlan& planned) { return planned.limitBytes > 0; }))
    notes.emplace_back(
        "* This batch holds only with the limit set: gpu_mem_limit in ONNX Runtime, the memory fraction in PyTorch.");
  if (result.device.budget.sharedPool)
    notes.emplace_back(
        "Host and device share this memory; the system's part is taken off the budget (reserve in [device]).");
  for (size_t t = 0; t < result.plans.size(); ++t) {
    if (const std::string& cause = result.plans[t].plan.fit.cause; !cause.empty())
      notes.push_back(fmt::format("{} could do with far less: {}.", printable(result.device.tenants[t].name), cause));
    for (const std::string& assumption : result.models[t].model.assumptions)
      notes.push_back(fmt::format("{} assumes {}.", printable(result.device.tenants[t].name), assumption));
    for (const std::string& note : planNotes(result.models[t].model, result.plans[t].plan))
      if (!llvm::is_contained(notes, note)) notes.push_back(note);
  }
  return notes;
}

}  // namespace

std::string describeCheck(const GateResult& result, bool colour) {
  constexpr size_t kListed = 6;
  if (!result.isPlanned) return checkHeadline(result, colour);
  std::vector<std::string> savings;
  for (const Saving& saving : llvm::makeArrayRef(result.savings).take_front(kListed))
    savings.push_back(fmt::format("{:>10}  {}", formatBytes(saving.bytes), printable(saving.change)));
  return checkHeadline(result, colour) + "\n" + memoryTable(result) + "\n" + labelled("To save", savings) +
         labelled("Notes", checkNotes(result));
}

void writeCheck(JsonWriter& json, const GateResult& result) {
  const auto ifPlanned = [&](int64_t bytes) { return result.isPlanned ? std::optional(bytes) : std::nullopt; };
  json.field("verdict", nameOf(result.verdict()));
  if (result.verdict() == Verdict::Undecided)
    json.field("reason", std::ranges::find(result.cases, Verdict::Undecided, &GateCase::verdict)->message);
  json.field("budget_bytes", result.budgetBytes).field("headroom_bytes", result.headroomBytes);
  json.field("total_bytes", ifPlanned(result.totalBytes()))
      .field("overhead_bytes", ifPlanned(result.cost.overheadBytes));
  json.array("cases", [&] {
    for (const GateCase& test : result.cases)
      json.object(
          [&] { json.field("name", test.name).field("verdict", nameOf(test.verdict)).field("message", test.message); });
  });
  json.array("processes", [&] {
    for (size_t p = 0; p < result.cost.processes.size(); ++p) {
      const ProcessCost& cost = result.cost.processes[p];
      json.object([&] {
        json.field("name", result.device.processes[p].name).field("replicas", result.device.processes[p].replicas);
        json.field("context_bytes", cost.contextBytes).field("shared_arena_bytes", cost.sharedArenaBytes);
        json.field("in_turn", !result.device.processes[p].runsAtOnce).field("bytes", cost.bytes);
      });
    }
  });
  json.array("models", [&] {
    for (size_t t = 0; t < result.plans.size(); ++t) {
      const Tenant& tenant = result.device.tenants[t];
      const TenantPlan& planned = result.plans[t];
      json.object([&] {
        json.field("name", tenant.name).field("process", tenant.process).field("replicas", tenant.replicas);
        json.field("device_bytes", result.cost.tenantBytes[t]).field("needs_limit", planned.limitBytes > 0);
        json.field("gpu_mem_limit", planned.limitBytes > 0 ? std::optional(planned.limitBytes) : std::nullopt);
        writePlan(json, result.file.models[t].givenPath, result.models[t].model, planned.plan);
      });
    }
  });
  json.array("set_aside", [&] {
    for (const SetAside& part : result.setAside)
      json.object([&] { json.field("name", part.name).field("bytes", part.bytes); });
  });
  json.array("savings", [&] {
    for (const Saving& saving : result.savings)
      json.object([&] { json.field("change", saving.change).field("bytes", saving.bytes); });
  });
  json.field("notes", checkNotes(result));
}

}  // namespace memplan
