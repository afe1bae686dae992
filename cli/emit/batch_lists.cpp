// The buckets themselves: for a PyTorch batch sampler, and as a table.
#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/emit/formats.h"
#include "cli/report/model_report.h"
#include "core/text.h"

namespace memplan {
namespace {

/// The samples of each profile, and last those of none.
std::vector<std::vector<uint32_t>> indicesByProfile(const Deployment& deployment) {
  std::vector<Extent> buckets;
  for (const Profile& profile : deployment.profiles) buckets.push_back(deployment.sidesOf(profile));
  std::vector<std::vector<uint32_t>> indices(buckets.size() + 1);
  for (const Sample& sample : deployment.sized.sizes->samples)
    indices[bucketFor(buckets, extentOf(sample))].push_back(sample.index);
  return indices;
}

std::string allocatorConfig(const Deployment& deployment) {
  if (deployment.options.kind != RuntimeKind::Torch) return "expandable_segments:True";
  std::vector<std::string> settings;
  for (const auto& [key, value] : deployment.runtime->facts().settings)
    settings.push_back(fmt::format("{}:{}", key, value));
  return join(settings, ",");
}

/// A spreadsheet would run a cell that starts like a formula.
std::string csvCell(const std::string& name) {
  std::string text = (name.find_first_of("=+-@") == 0 ? "'" : "") + printable(name);
  if (text.find_first_of(",\"") == std::string::npos) return text;
  std::string quoted;
  for (const char c : text) quoted += c == '"' ? "\"\"" : std::string{c};
  return '"' + quoted + '"';
}

}  // namespace

std::string writeTorchConfig(const Deployment& deployment, ConfigNotes& notes) {
  const std::optional<SizeList>& sizes = deployment.sized.sizes;
  const bool hasIndices = sizes && !sizes->hasCounts;
  if (!hasIndices) notes.emplace_back("There are no indices, since --sizes does not list each sample.");
  const auto indices = hasIndices ? indicesByProfile(deployment) : std::vector<std::vector<uint32_t>>();
  std::string out;
  JsonWriter::document(out, [&](JsonWriter& json) {
    json.object("environment", [&] { json.field("PYTORCH_CUDA_ALLOC_CONF", allocatorConfig(deployment)); });
    if (const std::optional<BucketAxes>& axes = deployment.sized.axes) {
      const std::vector<Dimension>& dimensions = deployment.sized.model.domain.dimensions;
      std::vector<std::string> names = {dimensions[axes->height].name};
      if (axes->width) names.push_back(dimensions[*axes->width].name);
      json.field("padded_dims", names);
    }
    json.array("buckets", [&] {
      for (size_t b = 0; b < deployment.profiles.size(); ++b) {
        const Profile& profile = deployment.profiles[b];
        json.object([&] {
          writePoint(json, "dims", profile.shapes, profile.largest());
          json.field("batch_size", profile.batch);
          if (hasIndices) json.field("indices", indices[b]);
        });
      }
    });
    if (!hasIndices) return;
    json.array("batches", [&] {
      for (size_t b = 0; b < deployment.profiles.size(); ++b) {
        const auto size = static_cast<size_t>(deployment.profiles[b].batch);
        for (size_t first = 0; first < indices[b].size(); first += size)
          json.value(llvm::makeArrayRef(indices[b]).drop_front(first).take_front(size).vec());
      }
    });
    json.field("unplaced", indices.back());
    if (sizes->samples.front().name == 0) return;
    json.array("files", [&] {
      uint32_t next = 0;
      for (const Sample& sample : sizes->samples) {
        for (; next++ < sample.index;) json.value(nullptr);
        json.value(sizes->nameOf(sample));
      }
    });
  });
  return out;
}

std::string writeCsvConfig(const Deployment& deployment, ConfigNotes& /*notes*/) {
  const Domain& domain = deployment.sized.model.domain;
  const auto batch = domain.find(AxisRole::Batch);
  std::string text;
  for (size_t i = 0; i < domain.dimensions.size(); ++i)
    if (i != batch) text += csvCell(domain.dimensions[i].name) + ",";
  text += "batch,count\n";
  for (const Profile& profile : deployment.profiles) {
    const Point largest = profile.largest();
    for (size_t i = 0; i < largest.size(); ++i)
      if (i != batch) text += fmt::format("{},", largest[i]);
    text += fmt::format("{},{}\n", profile.batch, profile.samples > 0 ? std::to_string(profile.samples) : "");
  }
  return text;
}

}  // namespace memplan
