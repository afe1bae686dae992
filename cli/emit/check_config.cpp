#include "cli/emit/formats.h"
#include "cli/gate/gate.h"

namespace memplan {

std::string formatOrtConfig(const GateResult& result) {
  std::string out;
  const auto writeModel = [&](JsonWriter& json, size_t t) {
    const Tenant& tenant = result.device.tenants[t];
    Deployment deployment =
        deploymentOf(result.models[t], result.file.models[t].flags.sizes.path, result.plans[t].plan);
    // The process's region serves in place of each model's own.
    if (result.device.processes[tenant.process].sharesArena) deployment.regionBytes = 0;
    json.field("name", tenant.name).field("path", result.file.models[t].givenPath).field("replicas", tenant.replicas);
    writeOrtSession(json, deployment);
  };
  JsonWriter::document(out, [&](JsonWriter& json) {
    json.array("processes", [&] {
      for (size_t p = 0; p < result.device.processes.size(); ++p) {
        const HostProcess& process = result.device.processes[p];
        json.object([&] {
          json.field("name", process.name).field("replicas", process.replicas);
          json.field("shared_arena_bytes", result.cost.processes[p].sharedArenaBytes)
              .field("in_turn", !process.runsAtOnce);
          json.array("models", [&] {
            for (size_t t = 0; t < result.plans.size(); ++t)
              if (result.device.tenants[t].process == p && result.device.tenants[t].job.runtime.isOrt())
                json.object([&] { writeModel(json, t); });
          });
        });
      }
    });
  });
  return out;
}

}  // namespace memplan
