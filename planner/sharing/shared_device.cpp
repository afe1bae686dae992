#include "planner/sharing/shared_device.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"

namespace memplan {
namespace {

/// The shares of open batches are cut this often, by this much, where together they come to more than was spare.
constexpr int kSharingAttempts = 8;
constexpr double kShareCut = 0.95;

/// An allocator that grows with its history stays within a share only under a limit.
bool grows(const Plan& plan) { return plan.fit.method == Fit::Method::States && plan.runtime->facts().canLimit; }

/// The largest batch at which its allocator holds at most `heldBytes`. `least` is its plan at the least batch.
TenantPlan planWithin(const Tenant& tenant, const TenantPlan& least, int64_t heldBytes) {
  // What a run takes past the allocator is a few bytes for each row of a matrix product.
  constexpr int64_t kDirectShare = 1024;
  const Plan& first = least.plan;
  Job job = first.job;
  job.budget.bytes = heldBytes + first.overhead.bytes;
  if (grows(first)) {
    const int64_t limit = heldBytes + first.overhead.marginBytes - first.runtime->facts().bytesBesideLimit;
    job.runtime.limitBytes = std::max((limit - limit / kDirectShare) / kKiB * kKiB, kKiB);
  }
  TenantPlan planned{replan(tenant.model, first, job), least.onDevice};
  planned.heldBytes = planned.plan.fit.reservedBytes;
  if (!grows(first)) return planned;
  planned.heldBytes = *job.budget.bytes - planned.plan.overhead.bytes;
  planned.limitBytes = planned.plan.runtime->facts().limitBytes;
  return planned;
}

class BatchSharing {
 public:
  BatchSharing(const SharedDevice& device, std::vector<TenantPlan> least) : device_(device), least_(std::move(least)) {}

  std::vector<TenantPlan> share() && {
    if (totalWeight() == 0) return std::move(least_);
    const int64_t budget = *device_.budget.bytes;
    std::vector<TenantPlan> floor = least_;
    if (device_.costOf(floor).totalBytes > budget) {
      // A limited arena needs less than one that doubles freely.
      for (size_t t = 0; t < floor.size(); ++t)
        if (isOpen(t) && !isPooled(t)) floor[t].heldBytes = floor[t].plan.live.bytes;
    }
    auto spare = static_cast<double>(budget - device_.costOf(floor).totalBytes);
    const double perWeight = 1 / totalWeight();
    for (int attempt = 0; attempt < kSharingAttempts && spare >= 0; ++attempt, spare *= kShareCut) {
      std::vector<TenantPlan> plans = least_;
      forEachInParallel(plans.size(), [&](size_t t) {
        if (!isOpen(t)) return;
        const int64_t share = floor[t].heldBytes + poolSlack(t) + static_cast<int64_t>(spare * weight(t) * perWeight);
        TenantPlan planned = planWithin(device_.tenants[t], least_[t], share);
        if (planned.plan.verdict == Verdict::Fits) plans[t] = std::move(planned);
      });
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
    return device_.tenants[t].hasOpenBatch() && least_[t].onDevice && least_[t].plan.verdict == Verdict::Fits;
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
      int64_t copies = device_.copiesOf(tenant) * (isPooled(t) ? least_[t].plan.runtime->facts().sharedArenaFactor : 1);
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

void requireModelledArenas(const SharedDevice& device, const std::vector<TenantPlan>& plans) {
  for (size_t t = 0; t < plans.size(); ++t) {
    const Tenant& tenant = device.tenants[t];
    const auto differs = [&](const Tenant& other) {
      return other.process == tenant.process && other.job.runtime.kind != tenant.job.runtime.kind;
    };
    const bool canShare = !plans[t].plan.runtime || plans[t].plan.runtime->facts().sharedArenaFactor > 0;
    if (!device.processes[tenant.process].sharesArena || (canShare && llvm::none_of(device.tenants, differs))) continue;
    throw BadInput(fmt::format("process {}: a shared arena needs one pre-sized block; {}",
                               quote(device.processes[tenant.process].name), kSharedArenaRemedy));
  }
}

}  // namespace

TenantPlan SharedDevice::planAlone(const Tenant& tenant, std::optional<int64_t> bytes) const try {
  const bool isBesideGpu = tenant.job.runtime.runsOnHost() &&
                           llvm::any_of(tenants, [](const Tenant& other) { return !other.job.runtime.runsOnHost(); });
  Job job = tenant.job.within(budget.withBytes(bytes));
  if (isBesideGpu) job.budget.givenOverheadBytes.reset();
  return holding(makePlan(tenant.model, job), !isBesideGpu || budget.sharedPool);
} catch (const BadInput& error) {
  throw BadInput(fmt::format("{}: {}", printable(tenant.name), error.what()));
} catch (const Undecided& error) {
  throw Undecided(fmt::format("{}: {}", printable(tenant.name), error.what()));
}

TenantPlan holding(Plan plan, bool onDevice) {
  TenantPlan planned{std::move(plan), onDevice};
  planned.heldBytes = planned.plan.fit.reservedBytes;
  if (planned.plan.fit.fillsAnyRoom && !planned.plan.job.budget.bytes)
    planned.limitBytes = planned.heldBytes + planned.plan.overhead.marginBytes;
  return planned;
}

std::vector<TenantPlan> SharedDevice::plan() const {
  // Alone on the device, an allocator backs off where memory ends, and needs no limit.
  if (tenants.size() == 1 && copiesOf(tenants.front()) == 1 && !processes.front().sharesArena && !hasUnplannedUser)
    return {planAlone(tenants.front(), budget.bytes)};
  std::vector<TenantPlan> plans(tenants.size());
  forEachInParallel(plans.size(), [&](size_t t) { plans[t] = planAlone(tenants[t], std::nullopt); });
  requireModelledArenas(*this, plans);
  if (!budget.bytes) return plans;
  // A model that would not fit even alone is the cause, and should be named as that.
  forEachInParallel(plans.size(), [&](size_t t) {
    const Plan& unlimited = plans[t].plan;
    if (!plans[t].onDevice || unlimited.totalBytes() <= *budget.bytes) return;
    Plan alone =
        replan(tenants[t].model, unlimited, unlimited.job.within(unlimited.job.budget.withBytes(budget.bytes)));
    if (alone.verdict != Verdict::Fits) plans[t] = holding(std::move(alone), /*onDevice=*/true);
  });
  return BatchSharing(*this, std::move(plans)).share();
}

}  // namespace memplan
