#pragma once

#include "planner/plan.h"

/// Several models on one device.
namespace memplan {

struct HostProcess {
  std::string name;
  int64_t replicas = 1;
  bool sharesArena = false;  ///< One arena serves all its models, in place of one for each.
  bool runsAtOnce = true;    ///< Or in turn. It matters only to a shared arena: the others never give memory back.
  bool canPresize = true;    ///< A server that opens the sessions itself cannot apply the tuned settings.
};

struct Tenant {
  std::string name;
  ModelView model;
  Job job;  ///< Its budget is not used.
  size_t process = 0;
  int64_t replicas = 1;  ///< Within each replica of its process.

  bool hasOpenBatch() const { return model.batchIsOpen && !job.inputs.batch; }
};

struct TenantPlan {
  Plan plan;
  bool onDevice = true;  ///< False for a CPU model beside a GPU with memory of its own.
  /// The limit without which its allocator would grow into the others' shares; 0 where it needs none.
  int64_t limitBytes = 0;
  int64_t heldBytes = 0;  ///< The most that its allocator may hold, weights included.
};

/// Of one replica.
struct ProcessCost {
  int64_t contextBytes = 0;
  int64_t sharedArenaBytes = 0;
  int64_t bytes = 0;
};

struct DeviceCost {
  std::vector<ProcessCost> processes;
  std::vector<int64_t> tenantBytes;  ///< Of one replica, less what it shares with its process.
  int64_t overheadBytes = 0;
  int64_t totalBytes = 0;
};

struct Saving {
  std::string change;
  int64_t bytes = 0;
};

struct SharedDevice {
  std::vector<HostProcess> processes;
  std::vector<Tenant> tenants;
  Budget budget;
  /// Something that is no tenant takes its part of the device as it runs, so no allocator may count on backing off.
  bool hasUnplannedUser = false;

  /// Open batches share what the others leave, so that they come out about equal. Throws BadInput or Undecided.
  std::vector<TenantPlan> plan() const;
  /// With `bytes` as its budget. Errors name the tenant.
  TenantPlan planAlone(const Tenant& tenant, std::optional<int64_t> bytes) const;
  /// In device_cost.cpp.
  DeviceCost costOf(const std::vector<TenantPlan>& plans) const;
  /// The changes that would save memory at the same batches, the best first. In savings.cpp.
  std::vector<Saving> savings(const std::vector<TenantPlan>& plans) const;

  int64_t copiesOf(const Tenant& tenant) const { return tenant.replicas * processes[tenant.process].replicas; }
};

/// A tenant that holds what its plan reserves.
TenantPlan holding(Plan plan, bool onDevice);
/// The part of a plan's reserved bytes that a shared arena would hold in its place.
int64_t poolableBytes(const Plan& plan);

}  // namespace memplan
