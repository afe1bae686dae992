#include "job/device_table.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <optional>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/interval.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr std::string_view kGpuTable =
#include "gpus.tsv.inc"
    ;
constexpr std::string_view kDeviceKinds[] = {"card", "variant", "slice", "shared"};

/// They tell no listed device from another. A word comes before those that it starts with.
constexpr std::string_view kIdleWords[] = {"nvidia",     "geforce", "tesla", "jetson", "blackwell", "edition",
                                           "generation", "gpu",     "mig",   "pcie",   "sxm2",      "sxm3",
                                           "sxm4",       "sxm5",    "sxm",   "hbm2e",  "hbm3e",     "hbm3"};

std::string comparableName(std::string_view name) {
  std::string text = lowercase(name);
  for (const std::string_view word : kIdleWords)
    if (const size_t at = text.find(word); at != std::string::npos) text.erase(at, word.size());
  std::erase_if(text, [](unsigned char c) { return std::isalnum(c) == 0; });
  if (text.ends_with("gb")) text.resize(text.size() - 2);
  return text;
}

bool answersTo(const Device& device, const std::string& wanted) {
  const auto matches = [&](const std::string& name) {
    const std::string own = comparableName(name);
    return wanted == own || wanted == own + std::to_string(device.nominalGigabytes);
  };
  return matches(device.name) || llvm::any_of(device.otherNames, matches);
}

/// Where a MIG profile such as "1g.10gb" starts in a lower-case name.
std::optional<size_t> startOfMigProfile(const std::string& name) {
  const size_t dot = name.find("g.");
  if (dot == std::string::npos || dot == 0 || !llvm::isDigit(name[dot - 1])) return std::nullopt;
  return dot - 1;
}

/// Null unless exactly one slice has that profile, on that card if one is named.
const Device* findSlice(std::string_view card, std::string_view profile) {
  const Device* parent = findDevice(card);
  if (parent == nullptr && !comparableName(card).empty()) return nullptr;
  const Device* found = nullptr;
  for (const Device& device : listedDevices()) {
    const auto [ownCard, ownProfile] = llvm::StringRef(device.name).split(':');
    if (comparableName(ownProfile) != comparableName(profile) || (parent != nullptr && ownCard != parent->name))
      continue;
    if (found != nullptr) return nullptr;
    found = &device;
  }
  return found;
}

Device parseDeviceRow(std::string_view line) {
  const std::vector<std::string_view> cells = split(line, '\t');
  const auto number = [&](size_t column) { return parseInteger(cells.at(column), "gpus.tsv"); };
  Device device{.name = std::string(cells[0]),
                .kind = static_cast<Device::Kind>(llvm::find(kDeviceKinds, cells.at(1)) - std::begin(kDeviceKinds)),
                .nominalGigabytes = number(2),
                .capability = static_cast<int>(number(3)),
                .totalBytes = number(4) * kMiB,
                .extraContextBytes = number(5) * kMiB,
                .source = std::string(cells.at(6))};
  if (cells.size() > 7)
    for (const std::string_view name : split(cells[7], ',')) device.otherNames.emplace_back(name);
  return device;
}

}  // namespace

std::string_view nameOf(Device::Kind kind) { return kDeviceKinds[static_cast<size_t>(kind)]; }

const std::vector<Device>& listedDevices() {
  static const std::vector<Device> devices = [] {
    std::vector<Device> rows;
    for (const std::string_view line : split(kGpuTable, '\n')) {
      if (!line.empty() && !line.starts_with('#')) rows.push_back(parseDeviceRow(line));
    }
    return rows;
  }();
  return devices;
}

const Device* findDevice(std::string_view name) {
  if (const auto profile = startOfMigProfile(lowercase(name)))
    return findSlice(name.substr(0, *profile), name.substr(*profile));
  const std::string wanted = comparableName(name);
  for (const Device& device : listedDevices())
    if (answersTo(device, wanted)) return &device;
  return nullptr;
}

const Device& requireDevice(std::string_view name) {
  if (const Device* device = findDevice(name)) return *device;
  const std::string wanted = comparableName(name);
  std::vector<std::string> all;
  std::vector<std::string> alike;
  for (const Device& device : listedDevices()) {
    all.push_back(device.name);
    const std::string own = comparableName(device.name);
    const bool matches = device.kind == Device::Kind::Slice ? own.ends_with(wanted) : own.find(wanted) != own.npos;
    if (wanted.size() > 2 && matches) alike.push_back(device.name);
  }
  const std::string hint = alike.empty() ? suggestion(name, all) : "; did you mean " + join(alike, " or ") + "?";
  throw BadInput(fmt::format("--gpu: {} is not listed{}", quote(name),
                             hint.empty() ? "; see memplan gpus, or give its memory with --vram" : hint));
}

bool isSharedPoolName(std::string_view name) {
  const std::string text = lowercase(name);
  return llvm::any_of(std::array{"orin", "xavier", "tegra", "thor", "jetson", "gb10"},
                      [&](const char* word) { return text.find(word) != std::string::npos; });
}

std::string describeNominalSize(int64_t budgetBytes) {
  const Device* least = nullptr;
  for (const Device& device : listedDevices()) {
    const int64_t nominal = device.nominalGigabytes;
    // nvidia-smi shows a total between the two, such as 15 GiB for a T4.
    const bool looksNominal = budgetBytes == nominal * kGiB || budgetBytes == nominal * 1'000'000'000 ||
                              budgetBytes == roundUp(device.totalBytes, kGiB);
    if (device.kind != Device::Kind::Card || !looksNominal || budgetBytes <= device.totalBytes) continue;
    if (least == nullptr || device.totalBytes < least->totalBytes) least = &device;
  }
  if (least == nullptr) return "";
  return fmt::format("{} looks like a card's nominal size, and CUDA gets less: {} with --gpu {}. See memplan gpus.",
                     formatBytes(budgetBytes), formatBytes(least->totalBytes), least->name);
}

}  // namespace memplan
