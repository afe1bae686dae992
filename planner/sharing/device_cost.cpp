#include <map>

#include "core/byte_size.h"
#include "planner/sharing/shared_device.h"

namespace memplan {
namespace {

/// The least that was reported for a CUDA context with no library loaded.
constexpr int64_t kBareContextBytes = 100 * kMiB;

int64_t processBytesOf(const Plan& plan) {
  const Overhead& overhead = plan.overhead;
  if (overhead.basis != Basis::Given) return overhead.parts.processBytes;
  return overhead.bytes - overhead.hostBytes - overhead.marginBytes;
}

bool holdsPlan(const Plan& plan, int64_t region) {
  return plan.runtime->fit({{{plan.domain, plan.live.witness}}, kInfinity, plan.job.effort, region}).holds;
}

/// A larger region can fail where a smaller one holds, so each model is replayed at the very size.
int64_t arenaForTurns(const std::vector<const Plan*>& plans) {
  int64_t region = 0;
  for (const Plan* plan : plans) region = std::max(region, poolableBytes(*plan));
  const auto fails = [&](const Plan* plan) {
    return plan->runtime->facts().presizesRegion && plan->fit.holds && poolableBytes(*plan) != region &&
           !holdsPlan(*plan, region);
  };
  // A runtime's own limit can rule out every size; the total is then far past any budget.
  for (const int64_t most = 64 * region; region < most && std::ranges::any_of(plans, fails);)
    region = roundUp(region + region / 64 + 1, kMiB);
  return region;
}

}  // namespace

int64_t poolableBytes(const Plan& plan) {
  if (plan.runtime->facts().presizesRegion) return plan.fit.regionBytes;
  const AllocationProgram& program = plan.runtime->program();
  int64_t own = program.weightBytes();
  for (size_t buffer = 0; buffer < program.buffers.size(); ++buffer)
    if (program.buffers[buffer].kind == Buffer::Kind::Direct) own += plan.worst.bufferBytes[buffer];
  return plan.fit.reservedBytes - own;
}

DeviceCost SharedDevice::costOf(const std::vector<TenantPlan>& plans) const {
  DeviceCost cost{.processes = std::vector<ProcessCost>(processes.size()),
                  .tenantBytes = std::vector<int64_t>(tenants.size())};
  for (size_t p = 0; p < processes.size(); ++p) {
    ProcessCost& own = cost.processes[p];
    std::map<RuntimeKind, int64_t> contextOfRuntime;
    std::vector<const Plan*> pooled;
    int64_t overhead = 0;
    for (size_t t = 0; t < tenants.size(); ++t) {
      const Plan& plan = plans[t].plan;
      if (tenants[t].process != p || !plans[t].onDevice || !plan.runtime) continue;
      int64_t& context = contextOfRuntime[tenants[t].job.runtime.kind];
      context = std::max(context, processBytesOf(plan));
      const int64_t ownOverhead = plan.overhead.bytes - processBytesOf(plan);
      cost.tenantBytes[t] = plans[t].heldBytes + ownOverhead;
      if (processes[p].sharesArena) {
        pooled.push_back(&plan);
        cost.tenantBytes[t] -= poolableBytes(plan);
        const int64_t overlapping =
            saturatingMul(poolableBytes(plan), tenants[t].replicas * plan.runtime->facts().sharedArenaFactor);
        own.sharedArenaBytes = saturatingAdd(own.sharedArenaBytes, overlapping);
      }
      own.bytes = saturatingAdd(own.bytes, saturatingMul(cost.tenantBytes[t], tenants[t].replicas));
      overhead += ownOverhead * tenants[t].replicas;
    }
    if (!processes[p].runsAtOnce) own.sharedArenaBytes = arenaForTurns(pooled);
    // Runtimes in one process share the context, but each loads libraries of its own.
    for (const auto& [runtime, bytes] : contextOfRuntime)
      own.contextBytes += own.contextBytes > 0 ? std::max<int64_t>(bytes - kBareContextBytes, 0) : bytes;
    own.bytes = saturatingAdd(own.bytes, saturatingAdd(own.contextBytes, own.sharedArenaBytes));
    cost.overheadBytes += (overhead + own.contextBytes) * processes[p].replicas;
    cost.totalBytes = saturatingAdd(cost.totalBytes, saturatingMul(own.bytes, processes[p].replicas));
  }
  return cost;
}

}  // namespace memplan
