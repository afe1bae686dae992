#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include <numeric>

#include "core/byte_size.h"
#include "core/parallel.h"
#include "planner/sharing/shared_device.h"

namespace memplan {
namespace {

/// Changes are tried on the models that take most.
constexpr size_t kMostChangedModels = 8;

struct ChangedTenant {
  std::string change;
  Tenant tenant;
  TenantPlan planned;
};

/// With about the least limit in which its allocator still holds every shape.
std::optional<ChangedTenant> withLeastLimit(Tenant tenant, const Plan& plan) {
  const Plan starved = replan(tenant.model, plan, plan.job.within(plan.job.budget.withBytes(1)));
  if (!starved.neededBytes) return std::nullopt;
  const int64_t limit = *starved.neededBytes - starved.overhead.bytes - plan.runtime->facts().bytesBesideLimit;
  tenant.job.runtime.limitBytes = limit;
  const Job job = tenant.job.within(plan.job.budget.withBytes(std::nullopt));
  return ChangedTenant{fmt::format("give {} a gpu_mem_limit of {}", tenant.name, limit), tenant,
                       holding(replan(tenant.model, plan, job), /*onDevice=*/true)};
}

std::vector<ChangedTenant> changesTo(const SharedDevice& device, Tenant tenant, const TenantPlan& planned,
                                     bool isShort) {
  std::vector<ChangedTenant> changes;
  const Plan& plan = planned.plan;
  const RuntimeOptions options = tenant.job.runtime;
  if (!plan.runtime || options.runsOnHost() || device.processes[tenant.process].sharesArena) return changes;
  tenant.job.inputs.batch = plan.batch;
  if (!device.processes[tenant.process].canPresize) {
    // The search for a limit is slow, so it waits until memory is short.
    const bool isWanted = isShort && plan.verdict == Verdict::Fits && plan.runtime->facts().canLimit;
    if (auto limited = isWanted ? withLeastLimit(tenant, plan) : std::nullopt) changes.push_back(std::move(*limited));
  } else if (plan.runtime->canTune()) {
    tenant.job.runtime.tuned = true;
    const Job job = tenant.job.within(plan.job.budget.withBytes(std::nullopt));
    changes.push_back({fmt::format("give {} the tuned settings", tenant.name), tenant,
                       holding(replan(tenant.model, plan, job), /*onDevice=*/true)});
  }
  for (const Alternative& other : otherRuntimesFor(options)) {
    tenant.job.runtime = other.options;
    const bool leavesDevice = other.options.runsOnHost() && !device.budget.sharedPool;
    changes.push_back({fmt::format("run {} {}", tenant.name, other.summary), tenant,
                       leavesDevice ? TenantPlan{.onDevice = false} : device.planAlone(tenant, std::nullopt)});
  }
  std::erase_if(changes, [](const ChangedTenant& changed) {
    return changed.planned.onDevice && changed.planned.plan.verdict != Verdict::Fits;
  });
  return changes;
}

}  // namespace

std::vector<Saving> SharedDevice::savings(const std::vector<TenantPlan>& plans) const {
  std::vector<Saving> found;
  const DeviceCost now = costOf(plans);
  const auto consider = [&](std::string change, const SharedDevice& changed, const std::vector<TenantPlan>& replanned) {
    const int64_t saved = now.totalBytes - changed.costOf(replanned).totalBytes;
    if (saved >= kMiB) found.push_back({std::move(change), saved});
  };
  if (llvm::none_of(processes, [](const HostProcess& process) { return process.sharesArena || !process.canPresize; })) {
    SharedDevice merged{{{}}, tenants, budget};
    for (Tenant& tenant : merged.tenants) tenant.replicas = copiesOf(tenant), tenant.process = 0;
    consider("run every model in one process", merged, plans);
  }
  std::vector<size_t> largest(tenants.size());
  std::iota(largest.begin(), largest.end(), 0);
  const auto bytesOf = [&](size_t t) { return saturatingMul(now.tenantBytes[t], copiesOf(tenants[t])); };
  llvm::stable_sort(largest, [&](size_t a, size_t b) { return bytesOf(a) > bytesOf(b); });
  largest.resize(std::min(largest.size(), kMostChangedModels));
  std::vector<std::vector<ChangedTenant>> changes(largest.size());
  forEachInParallel(largest.size(), [&](size_t i) {
    changes[i] =
        changesTo(*this, tenants[largest[i]], plans[largest[i]], now.totalBytes > budget.bytes.value_or(kInfinity));
  });

  SharedDevice changed = *this;
  std::vector<TenantPlan> replanned = plans;
  for (size_t i = 0; i < largest.size(); ++i) {
    const size_t t = largest[i];
    for (ChangedTenant& change : changes[i]) {
      changed.tenants[t] = change.tenant;
      replanned[t] = std::move(change.planned);
      consider(std::move(change.change), changed, replanned);
    }
    changed.tenants[t] = tenants[t];
    replanned[t] = plans[t];
  }
  llvm::stable_sort(found, [](const Saving& a, const Saving& b) { return a.bytes > b.bytes; });
  return found;
}

}  // namespace memplan
