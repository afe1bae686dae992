#include "cli/bucket_flags.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

std::vector<SizeGroup> groupSamples(const SizeList& list) {
  std::vector<std::pair<Extent, int64_t>> sizes;
  sizes.reserve(list.samples.size());
  for (const Sample& sample : list.samples) sizes.emplace_back(extentOf(sample), sample.count);
  llvm::sort(sizes);
  std::vector<SizeGroup> groups;
  for (const auto& [size, count] : sizes) {
    if (groups.empty() || groups.back().size != size) groups.push_back({size, size, 0});
    groups.back().count = checkedAdd(groups.back().count, count);
    groups.back().elements += static_cast<double>(count) * static_cast<double>(checkedMul(size.height, size.width));
  }
  return groups;
}

}  // namespace

void BucketFlags::declare(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {{"--buckets", "K", "At most K buckets; without it, the knee of the curve over K", &count},
                {"--minimize", "WHAT", "area (the default), or compute: the model's estimated arithmetic", &objective},
                {"--max-batch", "N", "Give no bucket a larger batch than this", &mostBatch}});
}

BucketedModel BucketFlags::plan(const PlanFlags& flags, const Job& job, const SourceModel& source) const {
  BucketRequest request{.job = job};
  if (!count.empty()) request.count = parseCount(count, "--buckets", kMostBuckets);
  if (!mostBatch.empty()) request.mostBatch = parseCount(mostBatch, "--max-batch", limits::kBatch);
  if (request.mostBatch && job.inputs.batch)
    throw BadInput("--batch asks one batch of every bucket, and --max-batch sets a limit; give one of them");
  if (const std::string name = lowercase(objective); name == "compute") {
    request.objective = BucketObjective::Compute;
  } else if (!name.empty() && name != "area") {
    throw BadInput(fmt::format("--minimize: {} is unknown; use area or compute", quote(objective)));
  }

  BucketedModel bucketed{flags.load(job, source, SizesFlags::Sides::ForBuckets)};
  const Model& model = bucketed.model;
  if (!bucketed.axes)
    throw BadInput(
        "it is not clear which dimension to bucket; add --res or --dim for one, or name it with --length-dim");
  if (!model.bakedNode.empty()) {
    throw Undecided(
        fmt::format("node {} holds the old size; export the model again with dynamic axes, and plan that file",
                    quote(model.bakedNode)));
  }
  request.axes = *bucketed.axes;
  if (bucketed.sizes) request.sizes = groupSamples(*bucketed.sizes);
  bucketed.plan = planBuckets(viewOf(model), std::move(request));
  return bucketed;
}

}  // namespace memplan
