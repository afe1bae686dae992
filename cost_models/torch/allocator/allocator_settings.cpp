#include "cost_models/torch/allocator/allocator_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// Real options that never change what is reserved on the device.
bool isInertAllocatorOption(std::string_view key) {
  return key.starts_with("pinned_") || key == "release_lock_on_cudamalloc" || key == "release_lock_on_hipmalloc" ||
         key == "graph_capture_record_stream_reuse" || key == "expandable_segments_reserve_by_class";
}

[[noreturn]] void rejectAllocatorValue(std::string_view key, std::string_view value, std::string_view wanted) {
  throw BadInput(fmt::format("{} cannot be {}; give {}", key, quote(value), wanted));
}

int64_t parseAllocatorMegabytes(std::string_view key, std::string_view value, int64_t least) {
  const int64_t megabytes = parseInteger(value, key);
  if (megabytes < least) rejectAllocatorValue(key, value, fmt::format("at least {}", least));
  return std::min(megabytes, int64_t{1} << 40) * kMiB;
}

double parseAllocatorShare(std::string_view key, std::string_view value) {
  double share = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), share);
  if (error != std::errc() || end != value.data() + value.size() || !(share >= 0 && share <= 1))
    rejectAllocatorValue(key, value, "a number between 0 and 1");
  return share;
}

bool parseAllocatorSwitch(std::string_view key, std::string_view value) {
  const std::string word = lowercase(value);
  if (word != "true" && word != "false" && word != "1" && word != "0")
    rejectAllocatorValue(key, value, "True or False");
  return word == "true" || word == "1";
}

/// It sizes a range of addresses, which takes no memory, so the value is not kept.
void checkAddressRange(std::string_view key, std::string_view value) {
  double size = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), size);
  const std::string unit = lowercase({end, value.data() + value.size()});
  if (error != std::errc() || !(size > 0) || (!unit.empty() && unit != "g"))
    rejectAllocatorValue(key, value, "a share of the device such as 0.5, or a size such as 40G");
}

uint16_t parseAllocatorPowerOfTwo(std::string_view key, std::string_view value) {
  const int64_t number = parseInteger(value, key);
  if (number < 0 || number > 32768 || std::popcount(static_cast<uint64_t>(number)) > 1)
    rejectAllocatorValue(key, value, "a power of two up to 32768");
  return static_cast<uint16_t>(number);
}

std::array<uint16_t, 16> parseRoundupDivisions(std::string_view key, std::string_view value) {
  std::array<uint16_t, 16> table{};
  if (!value.starts_with('[') || !value.ends_with(']')) {
    table.fill(parseAllocatorPowerOfTwo(key, value));
    return table;
  }
  size_t unset = 0;  // The entry after the last key's.
  for (const std::string_view item : split(value.substr(1, value.size() - 2), ',')) {
    const std::vector<std::string_view> sides = split(item, ':');
    if (sides.size() != 2) rejectAllocatorValue(key, value, "a list such as [256:1,512:2,>:4]");
    const uint16_t divisions = parseAllocatorPowerOfTwo(key, sides[1]);
    if (sides[0] == ">") {
      std::fill(table.begin() + unset, table.end(), divisions);
      continue;
    }
    const int64_t megabytes = parseInteger(sides[0], key);
    if (megabytes <= 0 || !std::has_single_bit(static_cast<uint64_t>(megabytes)))
      rejectAllocatorValue(key, value, "sizes that are powers of two");
    const size_t entry = std::min<size_t>(std::countr_zero(static_cast<uint64_t>(megabytes)), table.size() - 1);
    std::fill(table.begin() + (unset == 0 ? 0 : entry), table.begin() + entry + 1, divisions);
    unset = entry + 1;
  }
  return table;
}

std::string formatRoundupDivisions(const std::array<uint16_t, 16>& table) {
  if (std::ranges::count(table, table[0]) == std::ssize(table)) return std::to_string(table[0]);
  std::vector<std::string> items;
  for (size_t i = 0; i < table.size(); ++i) {
    if (i == 0 || table[i] != 0) items.push_back(fmt::format("{}:{}", 1 << i, table[i]));
  }
  return "[" + join(items, ",") + "]";
}

}  // namespace

std::vector<std::string> AllocatorSettings::keys() {
  return {"expandable_segments",         "max_split_size_mb",        "max_non_split_rounding_mb",
          "large_segment_size_mb",       "roundup_power2_divisions", "garbage_collection_threshold",
          "per_process_memory_fraction", "throw_on_cudamalloc_oom",  "expandable_segments_reserve"};
}

bool AllocatorSettings::set(std::string_view key, std::string_view value) {
  if (key == "expandable_segments") {
    expandableSegments = parseAllocatorSwitch(key, value);
  } else if (key == "throw_on_cudamalloc_oom") {
    throwsAtFraction = parseAllocatorSwitch(key, value);
  } else if (key == "expandable_segments_reserve") {
    checkAddressRange(key, value);
  } else if (key == "max_split_size_mb") {
    maxSplitBytes = parseAllocatorMegabytes(key, value, 20);
  } else if (key == "max_non_split_rounding_mb") {
    maxNonSplitRoundingBytes = parseAllocatorMegabytes(key, value, 20);
  } else if (key == "large_segment_size_mb") {
    largeSegmentBytes = parseAllocatorMegabytes(key, value, 11);
  } else if (key == "roundup_power2_divisions") {
    roundupDivisions = parseRoundupDivisions(key, value);
  } else if (key == "garbage_collection_threshold") {
    garbageCollectionThreshold = parseAllocatorShare(key, value);
    if (garbageCollectionThreshold == 0 || garbageCollectionThreshold == 1)
      rejectAllocatorValue(key, value, "a number above 0 and below 1");
  } else if (key == "per_process_memory_fraction") {
    memoryFraction = parseAllocatorShare(key, value);
  } else if (key == "backend") {
    if (value != "native") rejectAllocatorValue(key, value, "native, the only backend that is modelled");
  } else {
    return isInertAllocatorOption(key);
  }
  return true;
}

std::vector<std::string> AllocatorSettings::optionsOf(std::string_view config) {
  std::string text(config);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t'; });
  std::vector<std::string> options;
  for (std::string_view rest = text; !rest.empty();) {
    size_t end = rest.find_first_of(",[");
    if (end != std::string_view::npos && rest[end] == '[') end = rest.find(',', rest.find(']'));
    const std::string_view option = rest.substr(0, end);
    rest.remove_prefix(std::min(option.size() + 1, rest.size()));
    if (!option.empty()) options.emplace_back(option);
  }
  return options;
}

AllocatorSettings AllocatorSettings::withOption(std::string_view option) const {
  const size_t colon = option.find(':');
  if (colon == std::string_view::npos)
    throw BadInput(fmt::format("the allocator option {} has no value; write it as key:value", quote(option)));
  return with({{std::string(option.substr(0, colon)), std::string(option.substr(colon + 1))}});
}

AllocatorSettings AllocatorSettings::parse(std::string_view config) {
  AllocatorSettings settings;
  for (const std::string& option : optionsOf(config)) settings = settings.withOption(option);
  return settings;
}

AllocatorSettings AllocatorSettings::with(const std::vector<std::pair<std::string, std::string>>& pairs) const {
  AllocatorSettings settings = *this;
  for (const auto& [key, value] : pairs) {
    if (!settings.set(key, value))
      throw BadInput(fmt::format("{} is no option of PyTorch's allocator{}", quote(key), suggestion(key, keys())));
  }
  return settings;
}

std::vector<std::pair<std::string, std::string>> AllocatorSettings::changed() const {
  const AllocatorSettings defaults;
  std::vector<std::pair<std::string, std::string>> items;
  const auto addSize = [&](const char* key, int64_t AllocatorSettings::*field) {
    if (this->*field != defaults.*field) items.emplace_back(key, std::to_string(this->*field / kMiB));
  };
  const auto addShare = [&](const char* key, double AllocatorSettings::*field) {
    if (this->*field != defaults.*field) items.emplace_back(key, fmt::format("{}", this->*field));
  };
  if (expandableSegments) items.emplace_back("expandable_segments", "True");
  addSize("max_split_size_mb", &AllocatorSettings::maxSplitBytes);
  addSize("max_non_split_rounding_mb", &AllocatorSettings::maxNonSplitRoundingBytes);
  addSize("large_segment_size_mb", &AllocatorSettings::largeSegmentBytes);
  if (roundupDivisions != defaults.roundupDivisions)
    items.emplace_back("roundup_power2_divisions", formatRoundupDivisions(roundupDivisions));
  addShare("garbage_collection_threshold", &AllocatorSettings::garbageCollectionThreshold);
  addShare("per_process_memory_fraction", &AllocatorSettings::memoryFraction);
  if (throwsAtFraction) items.emplace_back("throw_on_cudamalloc_oom", "True");
  return items;
}

std::string AllocatorSettings::format() const {
  std::vector<std::string> items;
  for (const auto& [key, value] : changed()) items.push_back(fmt::format("{}:{}", key, value));
  return join(items, ",");
}

AllocatorSettings allocatorSettingsOf(const RuntimeOptions& options) {
  AllocatorSettings settings = AllocatorSettings().with(options.settings);
  settings.expandableSegments = settings.expandableSegments || options.tuned;
  return settings;
}

}  // namespace memplan
