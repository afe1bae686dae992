#include "cli/gate/gate.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/gate/baseline.h"
#include "cli/gate/triton_models.h"
#include "cli/report/model_report.h"
#include "cli/report/plan_headline.h"
#include "core/byte_size.h"
#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "triton/repository.h"

namespace memplan {
namespace {

void applyOverrides(ProjectFile& file, const ProjectFile& overrides) {
  const BudgetFlags& device = overrides.device;
  const GateFlags& gate = overrides.gate;
  const auto take = [](std::string& value, const std::string& given) { value = given.empty() ? value : given; };
  if (!device.gpu.empty() || !device.vram.empty()) file.device.gpu = device.gpu, file.device.vram = device.vram;
  take(file.device.overhead, device.overhead);
  take(file.device.reserve, device.reserve);
  take(file.gate.headroom, gate.headroom);
  take(file.gate.baseline, gate.baseline);
  take(file.gate.maxGrowth, gate.maxGrowth);
  take(file.gate.junit, gate.junit);
  for (const auto field :
       {&TritonFlags::runtimeVersion, &TritonFlags::cudaPool, &TritonFlags::deviceId, &TritonFlags::configName}) {
    if (file.triton.repository.empty() && !(overrides.triton.*field).empty())
      throw BadInput(
          "--runtime-version, --cuda-pool, --device-id and --config-name describe a Triton server, and this file has "
          "no [triton]; a [[model]] has its own runtime-version");
    take(file.triton.*field, overrides.triton.*field);
  }
}

GateCase caseOf(const ModelEntry& entry, Verdict verdict, std::string message) {
  return {entry.name, entry.line, verdict, std::move(message), entry.served ? entry.served->configPath : ""};
}

/// False where some model is undecided.
bool loadTenants(GateResult& result) {
  const std::vector<ModelEntry>& entries = result.file.models;
  std::vector<std::optional<GateCase>> doubts(entries.size());
  result.models.resize(entries.size());
  result.device.tenants.resize(entries.size());
  forEachInParallel(entries.size(), [&](size_t t) {
    const ModelEntry& entry = entries[t];
    try {
      Job job = entry.flags.job();
      job.runtime.allowsUnknownScratch = false;
      // The card chooses a module's kernels, and its memory how far the batch is traced.
      const Job onDevice = job.within(result.device.budget);
      result.models[t] =
          entry.served ? loadServedModel(entry, job) : entry.flags.load(onDevice, entry.flags.read(onDevice));
      result.device.tenants[t] = {entry.name, viewOf(result.models[t].model), job, entry.process, entry.replicas};
    } catch (const BadInput& error) {
      const std::string place = entry.served ? entry.served->configPath : fmt::format("{}:{}", result.path, entry.line);
      throw BadInput(fmt::format("{}: {}", printable(place), error.what()));
    } catch (const Undecided& error) {
      doubts[t] = caseOf(entry, Verdict::Undecided, error.what());
    }
  });
  for (const std::optional<GateCase>& doubt : doubts)
    if (doubt) result.cases.push_back(*doubt);
  return llvm::none_of(doubts, [](const auto& doubt) { return doubt.has_value(); });
}

GateCase judgeModel(const ModelEntry& entry, const Model& model, const Plan& plan) {
  GateCase result = caseOf(entry, plan.verdict, plan.doubt);
  // An open batch has no declared range, so its limit is an answer and no failure.
  const auto declared = llvm::find_if(plan.validity.rules, [&](const SizeRule& rule) {
    const auto batch = model.domain.find(AxisRole::Batch);
    return !model.batchIsOpen || plan.batchIsRejected || !plan.runtime || rule.example[*batch] <= plan.batch;
  });
  if (declared != plan.validity.rules.end()) {
    result.verdict = Verdict::DoesNotFit;
    result.message = describeRejection(model.domain, declared->cause, declared->example) +
                     (declared->text.empty() ? "" : "; it accepts " + printable(declared->text));
  } else if (plan.verdict == Verdict::DoesNotFit) {
    result.message = "it " + describeShortfall(plan);
    if (entry.served) result.message = withTritonRemedy(result.message);
  } else if (model.resized && plan.verdict == Verdict::Fits) {
    result.verdict = Verdict::DoesNotFit;
    result.message = "the file fixes other sizes than those declared; export it again";
  }
  return result;
}

GateCase judgeDevice(const GateResult& result) {
  const int64_t room = result.budgetBytes.value_or(kInfinity) - result.headroomBytes;
  if (result.totalBytes() <= room) return {"device"};
  const std::string headroom =
      result.headroomBytes > 0 ? fmt::format(" with {} kept free", formatBytes(result.headroomBytes)) : "";
  return {"device", 1, Verdict::DoesNotFit,
          fmt::format("the models need {}, which is {} too much for {}{}", formatBytes(result.totalBytes()),
                      formatBytes(result.totalBytes() - room), formatBytes(*result.budgetBytes), headroom)};
}

void judgeGrowth(GateResult& result, const std::vector<Baseline>& baselines, const Allowance& growth) {
  size_t compared = 0;
  for (size_t t = 0; t < result.plans.size(); ++t) {
    const Tenant& tenant = result.device.tenants[t];
    const bool isOnly = baselines.size() == 1 && result.plans.size() == 1;
    const auto baseline = isOnly ? baselines.begin() : std::ranges::find(baselines, tenant.name, &Baseline::name);
    if (baseline == baselines.end()) {
      Console::warn(fmt::format("{} is not in the baseline, so its growth is not checked", printable(tenant.name)));
      continue;
    }
    ++compared;
    Plan plan = result.plans[t].plan;
    if (tenant.hasOpenBatch() && plan.batch != baseline->batch) {
      Job job = tenant.job;
      job.inputs.batch = baseline->batch;
      plan = makePlan(tenant.model, job);
    }
    if (!tenant.hasOpenBatch() && !baseline->hasComparableTotal)
      Console::warn(
          fmt::format("the baseline of {} counts reserved memory in an earlier way, so only its live memory is "
                      "compared; write it again with memplan check --json",
                      printable(tenant.name)));
    const bool comparesTotal = !tenant.hasOpenBatch() && baseline->hasComparableTotal;
    const std::string regression = plan.runtime ? describeRegression(*baseline, plan, growth, comparesTotal) : "";
    result.cases.push_back(
        caseOf(result.file.models[t], regression.empty() ? Verdict::Fits : Verdict::DoesNotFit, regression));
    result.cases.back().name += " against the baseline";
  }
  if (compared == 0)
    throw BadInput("--baseline: it holds none of these models; write it again with memplan check --json");
}

}  // namespace

int64_t GateResult::setAsideBytes() const {
  int64_t sum = 0;
  for (const SetAside& part : setAside) sum = saturatingAdd(sum, part.bytes);
  return sum;
}

Verdict GateResult::verdict() const {
  for (const Verdict worst : {Verdict::DoesNotFit, Verdict::Undecided})
    if (std::ranges::count(cases, worst, &GateCase::verdict) > 0) return worst;
  return Verdict::Fits;
}

GateResult runGate(const std::string& path, const ProjectFile& overrides) {
  const bool isRepository = triton::namesRepository(path);
  GateResult result{.path = path, .file = isRepository ? ProjectFile{.triton = {path}} : readProjectFile(path)};
  applyOverrides(result.file, overrides);
  const GateFlags& gate = result.file.gate;
  result.device = {.budget = result.file.device.parse()};
  std::optional<int64_t>& room = result.device.budget.bytes;
  result.budgetBytes = room;
  if (!room && gate.baseline.empty())
    throw BadInput(
        fmt::format("{}: it names no device to check against; add {}", printable(path),
                    isRepository ? "--gpu t4 or --vram 15G" : R"(gpu = "t4" or vram = "15G" under [device])"));
  result.headroomBytes = Allowance::parse(gate.headroom, "--headroom").of(room.value_or(0));
  if (result.headroomBytes > 0 && result.headroomBytes >= room.value_or(0))
    throw BadInput("--headroom leaves no budget; lower it, or name a larger device");
  if (!gate.maxGrowth.empty() && gate.baseline.empty())
    throw BadInput("--max-growth needs a --baseline to compare with");
  const Allowance growth = Allowance::parse(gate.maxGrowth, "--max-growth");
  const std::vector<Baseline> baselines =
      gate.baseline.empty() ? std::vector<Baseline>() : readBaselines(gate.baseline);
  if (!result.file.triton.repository.empty()) addTritonModels(result);
  result.device.processes = result.file.processes;
  if (!loadTenants(result)) return result;
  setAsideTritonBuffers(result);
  if (room) *room = std::max<int64_t>(*room - result.headroomBytes - result.setAsideBytes(), 1);
  try {
    result.plans = result.device.plan();
  } catch (const Undecided& error) {
    result.cases.push_back({"device", 1, Verdict::Undecided, error.what()});
    return result;
  }
  result.isPlanned = true;
  result.cost = result.device.costOf(result.plans);
  result.savings = result.device.savings(result.plans);
  for (size_t t = 0; t < result.plans.size(); ++t)
    result.cases.push_back(judgeModel(result.file.models[t], result.models[t].model, result.plans[t].plan));
  result.cases.push_back(judgeDevice(result));
  if (!gate.baseline.empty()) judgeGrowth(result, baselines, growth);
  return result;
}

}  // namespace memplan
