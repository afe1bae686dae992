#include "cli/gate/baseline.h"

#include <fmt/core.h>

#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/report/plan_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

Baseline baselineOf(const nlohmann::json& plan) {
  const nlohmann::json& live = plan.at("live");
  Baseline baseline{.name = plan.value("name", std::filesystem::path(plan.value("model", "")).filename().string()),
                    .batch = plan.at("batch"),
                    .weightBytes = plan.at("weights_bytes"),
                    .liveBytes = live.at("bytes"),
                    .reservedBytes = plan.at("reserved").at("bytes"),
                    .totalBytes = plan.at("total_bytes"),
                    .hasComparableTotal = plan.at("reserved").contains("method")};
  for (const nlohmann::json& tensor : live.at("tensors")) baseline.tensors[tensor.at("name")] = tensor.at("bytes");
  for (const int64_t figure :
       {baseline.batch, baseline.weightBytes, baseline.liveBytes, baseline.reservedBytes, baseline.totalBytes})
    if (figure < 0 || figure > limits::kBytes) throw BadInput("--baseline: a figure in the file is out of range");
  return baseline;
}

/// Exporters rename tensors freely, so those without a namesake are paired by size, the largest with the largest.
std::vector<std::string> describeGrownTensors(const Baseline& baseline, const Plan& plan) {
  constexpr size_t kListed = 4;
  const std::vector<Buffer>& buffers = plan.runtime->program().buffers;
  std::vector<BufferId> atPeak = plan.buffersAtPeak();
  // A baseline lists only the largest.
  atPeak.resize(std::min(atPeak.size(), std::max(baseline.tensors.size(), kListedPeakTensors)));
  std::vector<int64_t> unpaired;
  for (const auto& tensor : baseline.tensors)
    if (std::ranges::none_of(atPeak, [&](BufferId id) { return buffers[id].name == tensor.first; }))
      unpaired.push_back(tensor.second);
  std::ranges::sort(unpaired);

  std::vector<std::pair<int64_t, std::string>> grown;
  for (const BufferId id : atPeak) {
    int64_t before = 0;
    if (const auto namesake = baseline.tensors.find(buffers[id].name); namesake != baseline.tensors.end()) {
      before = namesake->second;
    } else if (!unpaired.empty()) {
      before = unpaired.back();
      unpaired.pop_back();
    }
    if (const int64_t now = plan.worst.bufferBytes[id]; now > before) {
      grown.emplace_back(
          now - before, fmt::format("{} ({}{})", shortName(buffers[id].name, 80),
                                    before > 0 ? formatBytes(before) + " to " : "new at the peak, ", formatBytes(now)));
    }
  }
  std::ranges::sort(grown, std::greater());
  std::vector<std::string> texts;
  for (size_t i = 0; i < std::min(grown.size(), kListed); ++i) texts.push_back(grown[i].second);
  return texts;
}

std::vector<std::string> describeGrownParts(const Baseline& baseline, const Plan& plan, bool comparesTotal) {
  std::vector<std::string> parts;
  const auto compare = [&](std::string_view part, int64_t before, int64_t now) {
    if (now > before) parts.push_back(fmt::format("{} ({} to {})", part, formatBytes(before), formatBytes(now)));
    return now > before;
  };
  compare("the weights", baseline.weightBytes, plan.weightBytes());
  if (compare("the activations", baseline.liveBytes - baseline.weightBytes, plan.live.bytes - plan.weightBytes())) {
    if (const auto tensors = describeGrownTensors(baseline, plan); !tensors.empty())
      parts.back() += ", above all " + join(tensors, ", ");
  }
  if (!comparesTotal) return parts;
  compare("the workspace and the allocator's slack", baseline.reservedBytes - baseline.liveBytes,
          plan.fit.reservedBytes - plan.live.bytes);
  compare("the overhead", baseline.totalBytes - baseline.reservedBytes, plan.overhead.bytes);
  return parts;
}

}  // namespace

Allowance Allowance::parse(std::string_view text, std::string_view flag) {
  text = trim(text);
  if (!text.ends_with('%')) return {.bytes = text.empty() ? 0 : parseByteSize(text, flag)};
  const std::string_view digits = trim(text.substr(0, text.size() - 1));
  double percent = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), percent);
  if (error != std::errc() || end != digits.end() || !(percent >= 0 && percent <= 500))
    throw BadInput(fmt::format("{}: {} is no share; write 10%, or a size such as 500M", flag, quote(text)));
  return {.share = percent / 100};
}

std::vector<Baseline> readBaselines(const std::string& path) try {
  const nlohmann::json json = nlohmann::json::parse(readSmallText(path, 64 * kMiB));
  if (json.at("schema") != 1)
    throw BadInput(fmt::format("--baseline: {} is of a newer schema; upgrade memplan", printable(path)));
  if (!json.contains("models")) return {baselineOf(json)};
  std::vector<Baseline> baselines;
  for (const nlohmann::json& model : json.at("models"))
    if (!model.at("live").is_null()) baselines.push_back(baselineOf(model));
  return baselines;
} catch (const nlohmann::json::exception&) {
  throw BadInput(fmt::format("--baseline: {} holds no plan; write one with memplan check --json", printable(path)));
}

std::string describeRegression(const Baseline& baseline, const Plan& plan, const Allowance& growth,
                               bool comparesTotal) {
  const auto exceeds = [&](int64_t now, int64_t before) { return now > before + growth.of(before); };
  const bool live = exceeds(plan.live.bytes, baseline.liveBytes);
  if (!live && !(comparesTotal && exceeds(plan.totalBytes(), baseline.totalBytes))) return "";
  const int64_t before = live ? baseline.liveBytes : baseline.totalBytes;
  const int64_t now = live ? plan.live.bytes : plan.totalBytes();
  return fmt::format("its {} memory grew by {} to {}, and {} is allowed; what grew: {}", live ? "live" : "total",
                     formatBytes(now - before), formatBytes(now), formatBytes(growth.of(before)),
                     join(describeGrownParts(baseline, plan, comparesTotal), "; "));
}

}  // namespace memplan
