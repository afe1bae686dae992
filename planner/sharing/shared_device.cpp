#include "planner/sharing/shared_device.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

bool runsOnCpu(const Tenant& tenant) { return tenant.request.runtime.name == "ort-cpu"; }

bool hasSetting(const Settings& settings, std::string_view key) {
  return llvm::any_of(settings, [&](const auto& setting) { return setting.first == key; });
}

/// What gpu_mem_limit does not count.
int64_t bytesOutsideArena(const Plan& plan) {
  const bool weightsOutside = hasSetting(plan.runtime->settings(), "session.use_device_allocator_for_initializers");
  return weightsOutside ? plan.weightBytes() : 0;
}

/// Under the device's overheads, with `bytes` as its budget. Errors name the tenant.
TenantPlan planTenant(const SharedDevice& device, const Tenant& tenant, std::optional<int64_t> bytes) try {
  PlanRequest request = tenant.request;
  request.wantsAdvice = false;
  request.budget = device.budget;
  request.budget.bytes = bytes;
  TenantPlan planned{.onDevice =
                         !runsOnCpu(tenant) || device.budget.sharedPool || llvm::all_of(device.tenants, runsOnCpu)};
  if (runsOnCpu(tenant) && !llvm::all_of(device.tenants, runsOnCpu)) request.budget.overhead = nullptr;
  const Plan& plan = planned.plan = makePlan(*tenant.graph, *tenant.asked, request);
  planned.heldBytes = plan.reserved.bytes;
  if (plan.runtime && request.runtime.name == "ort-cuda" && !device.processes[tenant.process].sharesArena)
    planned.limitBytes = planned.heldBytes - bytesOutsideArena(plan) + plan.overhead.parts.workspaceBytes;
  return planned;
} catch (const BadInput& error) {
  throw BadInput(fmt::format("{}: {}", printable(tenant.name), error.what()));
} catch (const Undecided& error) {
  throw Undecided(fmt::format("{}: {}", printable(tenant.name), error.what()));
}

/// The largest batch at which its allocator holds at most `heldBytes`. `least` is its plan at the least batch.
TenantPlan planWithin(const SharedDevice& device, Tenant tenant, const Plan& least, int64_t heldBytes) {
  const bool grows = least.runtime->hasHistory();
  const bool takesLimit = grows && tenant.request.runtime.name == "ort-cuda";
  const int64_t limit = (heldBytes - bytesOutsideArena(least)) / kKiB * kKiB;
  Settings& settings = tenant.request.runtime.settings;
  if (takesLimit && !hasSetting(settings, "gpu_mem_limit"))
    settings.emplace_back("gpu_mem_limit", std::to_string(limit));
  TenantPlan planned = planTenant(device, tenant, heldBytes + least.overhead.bytes);
  if (!grows) return planned;
  // An order that the search did not try may take the whole share.
  planned.heldBytes = heldBytes + least.overhead.bytes - planned.plan.overhead.bytes;
  planned.needsLimit = true;
  planned.limitBytes = takesLimit ? limit + least.overhead.parts.workspaceBytes : planned.heldBytes;
  return planned;
}

class BatchSharing {
 public:
  BatchSharing(const SharedDevice& device, std::vector<TenantPlan> least) : device_(device), least_(std::move(least)) {}

  std::vector<TenantPlan> share() && {
    const int64_t budget = *device_.budget.bytes;
    std::vector<TenantPlan> floor = least_;
    if (device_.costOf(floor).totalBytes > budget) {
      // A limited arena needs less than one that doubles freely.
      for (size_t t = 0; t < floor.size(); ++t)
        if (isOpen(t) && !isPooled(t)) floor[t].heldBytes = floor[t].plan.live.bytes;
    }
    auto spare = static_cast<double>(budget - device_.costOf(floor).totalBytes);
    for (int attempt = 0; attempt < 8 && spare >= 0 && totalWeight() > 0; ++attempt, spare *= 0.95) {
      std::vector<TenantPlan> plans = least_;
      for (size_t t = 0; t < plans.size(); ++t) {
        if (!isOpen(t)) continue;
        const int64_t share =
            floor[t].heldBytes + poolSlack(t) + static_cast<int64_t>(spare * weight(t) / totalWeight());
        TenantPlan planned = planWithin(device_, device_.tenants[t], least_[t].plan, share);
        if (planned.plan.verdict == Verdict::Fits) plans[t] = std::move(planned);
      }
      if (device_.costOf(plans).totalBytes <= budget) return plans;
    }
    return std::move(least_);
  }

 private:
  const HostProcess& processOf(size_t t) const { return device_.processes[device_.tenants[t].process]; }
  bool isPooled(size_t t) const { return processOf(t).sharesArena; }
  bool takesTurnsWith(size_t t, size_t other) const {
    return t == other || (isPooled(t) && !processOf(t).runsAtOnce && &processOf(t) == &processOf(other));
  }
  bool isOpen(size_t t) const {
    const PlanRequest& request = device_.tenants[t].request;
    return request.batchIsOpen && !request.batch && least_[t].onDevice && least_[t].plan.verdict == Verdict::Fits;
  }

  /// What one more sample costs it or, among those that take turns, the costliest.
  double weight(size_t t) const {
    int64_t most = 1;
    for (size_t other = 0; other < least_.size(); ++other) {
      if (isOpen(other) && takesTurnsWith(t, other))
        most = std::max(most, least_[other].plan.live.bytes - least_[other].plan.weightBytes());
    }
    return static_cast<double>(most);
  }

  double totalWeight() const {
    double total = 0;
    std::vector<bool> counted(device_.processes.size());
    for (size_t t = 0; t < least_.size(); ++t) {
      if (!isOpen(t)) continue;
      const Tenant& tenant = device_.tenants[t];
      int64_t copies = device_.copiesOf(tenant) * (isPooled(t) ? overlapFactor(*least_[t].plan.runtime) : 1);
      if (isPooled(t) && !processOf(t).runsAtOnce) copies = counted[tenant.process] ? 0 : processOf(t).replicas;
      counted[tenant.process] = true;
      total += static_cast<double>(copies) * weight(t);
    }
    return total;
  }

  /// What the arena that it takes turns in already holds beyond its own need.
  int64_t poolSlack(size_t t) const {
    int64_t most = 0;
    for (size_t other = 0; other < least_.size(); ++other)
      if (least_[other].plan.runtime && takesTurnsWith(t, other))
        most = std::max(most, poolableBytes(least_[other].plan));
    return most - poolableBytes(least_[t].plan);
  }

  const SharedDevice& device_;
  std::vector<TenantPlan> least_;
};

/// A figure found with no limit leaves decay out, so such a tenant is judged again in all that the others leave it.
void judgeDecay(const SharedDevice& device, std::vector<TenantPlan>& plans) {
  const int64_t spare = *device.budget.bytes - device.costOf(plans).totalBytes;
  for (size_t t = 0; t < plans.size() && spare >= 0; ++t) {
    Plan& plan = plans[t].plan;
    if (!plan.reserved.mayGrowOn || plan.verdict != Verdict::Fits) continue;
    Tenant tenant = device.tenants[t];
    if (tenant.request.batchIsOpen) tenant.request.batch = plan.batch;
    TenantPlan limited = planTenant(device, tenant, plan.totalBytes() + spare / device.copiesOf(tenant));
    if (limited.plan.verdict != Verdict::Fits) {
      plans[t] = std::move(limited);
    } else if (limited.plan.reserved.leak) {
      plan.reserved.leak = std::move(limited.plan.reserved.leak);
    }
  }
}

void requireModelledArenas(const SharedDevice& device) {
  for (const Tenant& tenant : device.tenants) {
    const RuntimeOptions& options = tenant.request.runtime;
    const auto differs = [&](const Tenant& other) {
      return other.process == tenant.process && other.request.runtime.name != options.name;
    };
    const bool isModelled = options.name == "tensorrt" || (options.name == "ort-cuda" && options.tuned);
    if (!device.processes[tenant.process].sharesArena || (isModelled && llvm::none_of(device.tenants, differs)))
      continue;
    throw BadInput(
        fmt::format("process {}: a shared arena needs one pre-sized block; give all its models tuned = true, or "
                    "runtime = \"tensorrt\"",
                    quote(device.processes[tenant.process].name)));
  }
}

}  // namespace

std::vector<TenantPlan> SharedDevice::plan() const {
  requireModelledArenas(*this);
  // Alone on the device, an allocator backs off where memory ends, and needs no limit.
  if (tenants.size() == 1 && copiesOf(tenants.front()) == 1 && !processes.front().sharesArena) {
    std::vector<TenantPlan> alone = {planTenant(*this, tenants.front(), budget.bytes)};
    alone.front().limitBytes = 0;
    return alone;
  }
  std::vector<TenantPlan> plans;
  plans.reserve(tenants.size());
  for (const Tenant& tenant : tenants) plans.push_back(planTenant(*this, tenant, std::nullopt));
  if (!budget.bytes) return plans;
  plans = BatchSharing(*this, std::move(plans)).share();
  judgeDecay(*this, plans);
  return plans;
}

std::vector<Saving> SharedDevice::savings(const std::vector<TenantPlan>& plans) const {
  std::vector<Saving> found;
  const int64_t now = costOf(plans).totalBytes;
  const auto consider = [&](std::string change, const SharedDevice& changed, const std::vector<TenantPlan>& replanned) {
    const int64_t saved = now - changed.costOf(replanned).totalBytes;
    if (saved >= kMiB) found.push_back({std::move(change), saved});
  };
  if (llvm::none_of(processes, [](const HostProcess& process) { return process.sharesArena; })) {
    SharedDevice merged{{{}}, tenants, budget};
    for (Tenant& tenant : merged.tenants) tenant.replicas = copiesOf(tenant), tenant.process = 0;
    consider("run every model in one process", merged, plans);
  }
  const auto replan = [&](size_t t, std::string change, const RuntimeOptions& options) {
    SharedDevice changed = *this;
    changed.tenants[t].request.runtime = options;
    changed.tenants[t].request.batch = plans[t].plan.batch;
    std::vector<TenantPlan> replanned = plans;
    if (options.name == "ort-cpu" && !budget.sharedPool) {
      replanned[t].onDevice = false;
    } else {
      replanned[t] = planTenant(changed, changed.tenants[t], std::nullopt);
    }
    consider(std::move(change), changed, replanned);
  };
  for (size_t t = 0; t < tenants.size(); ++t) {
    const Tenant& tenant = tenants[t];
    RuntimeOptions options = tenant.request.runtime;
    if (!plans[t].plan.runtime || runsOnCpu(tenant) || processes[tenant.process].sharesArena) continue;
    options.tuned = true;
    if (!tenant.request.runtime.tuned && plans[t].plan.runtime->tuned())
      replan(t, fmt::format("give {} the tuned settings", tenant.name), options);
    if (options.name == "torch") continue;
    options = {.precision = options.precision, .concurrency = options.concurrency};
    options.name = "tensorrt";
    if (tenant.request.runtime.name != options.name)
      replan(t, fmt::format("run {} under TensorRT (an estimate)", tenant.name), options);
    options.name = "ort-cpu";
    replan(t, fmt::format("move {} to the CPU", tenant.name), options);
  }
  llvm::stable_sort(found, [](const Saving& a, const Saving& b) { return a.bytes > b.bytes; });
  return found;
}

}  // namespace memplan
