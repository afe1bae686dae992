#include "cli/emit/triton_batch.h"

#include <fmt/core.h>

#include "core/error.h"
#include "cost_models/ort/ort_settings.h"
#include "triton/ort_backend.h"
#include "triton/server.h"

namespace memplan {

void adaptToTriton(Job& job) {
  RuntimeOptions& options = job.runtime;
  if (job.budget.bytes && !options.runsOnHost())
    job.budget.bytes = std::max<int64_t>(*job.budget.bytes - triton::poolBytes(job.budget), 1);
  if (!options.isOrt()) return;
  if (!options.version || options.version->isInstalled) options.version = triton::kBundledOrt;
  // The batcher sends every batch size, and each larger one would leak a block. The user's own setting comes later.
  if (const int minor = modelledOrtMinor(options.version);
      minor >= kFirstLeakingOrtMinor && minor <= kLastLeakingOrtMinor)
    options.settings.emplace(options.settings.begin(), "enable_mem_pattern", "0");
}

Profile servedProfile(const Deployment& deployment, const Profile& profile, bool formsBatches) {
  const Budget& budget = deployment.budget;
  const RuntimeOptions& options = deployment.options;
  if (!budget.bytes || options.runsOnHost()) return profile;
  const Graph& graph = deployment.sized.model.graph;
  const std::optional<size_t> batchAxis = profile.shapes.find(AxisRole::Batch);
  const Point corner = profile.largest();
  Domain declared = profile.shapes;
  for (size_t i = 0; i < corner.size(); ++i)
    if (i != batchAxis) declared = declared.within(i, Interval::of(corner[i]));
  const auto shapesAt = [&](int64_t batch) {
    return std::vector{formsBatches || !batchAxis ? upToBatch(declared, batch)
                                                  : declared.within(*batchAxis, Interval::of(batch))};
  };

  Judge judge(deployment.runtime, declared, deployment.effort);
  // A smaller batch has smaller buffers, and the arena's fit is not monotone in the room that this leaves.
  for (int64_t batch = batchesOf(declared).hull().hi; batch > 0;) {
    const int64_t buffers = options.isOrt() ? triton::gatheredInputBytes(graph, shapesAt(batch).front()) : 0;
    const int64_t room = capacityOf(*judge.runtime(), budget.withBytes(std::max<int64_t>(*budget.bytes - buffers, 1)));
    const int64_t largest = judge.largest(batchesOf(declared).within({0, batch}), shapesAt, room);
    if (largest == batch) return {upToBatch(profile.shapes, batch), batch, profile.samples};
    if (deployment.isBatchGiven) break;
    batch = largest > 0 ? largest : batchesOf(declared).atOrBelow(batch / 2).value_or(0);
  }
  throw BadInput(fmt::format("batch {} does not fit beside the server's input buffers; ask for less",
                             deployment.isBatchGiven ? profile.batch : 1));
}

}  // namespace memplan
