#include "cost_models/ort/ort_settings.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/provider_options.h"

namespace memplan {
namespace {

/// One `--set KEY=VALUE`, read as the type that the key wants.
struct Given {
  std::string_view key;
  std::string_view text;

  [[noreturn]] void reject(std::string_view remedy) const {
    throw BadInput(fmt::format("--set {}: {} is not a value that it takes; {}", key, quote(text), remedy));
  }

  bool flag() const {
    const std::string word = lowercase(text);
    if (word == "1" || word == "true" || word == "on") return true;
    if (word == "0" || word == "false" || word == "off") return false;
    reject("use 0 or 1");
  }

  int64_t bytes() const { return parseByteSize(text, fmt::format("--set {}", key)); }

  int64_t intBytes() const {
    const int64_t value = bytes();
    if (value < 1 || value > INT32_MAX) reject("ONNX Runtime keeps it in an int, so use 1 byte to just under 2 GiB");
    return value;
  }

  int64_t limit() const {
    // SIZE_MAX is the provider's own default, and appears in the options that it prints.
    if (text == "18446744073709551615") return kInfinity;
    const int64_t value = bytes();
    return value == 0 ? kInfinity : value;
  }

  ExtendStrategy strategy() const {
    const std::string word = lowercase(text);
    if (word == "knextpoweroftwo" || word == "0") return ExtendStrategy::NextPowerOfTwo;
    if (word == "ksameasrequested" || word == "1") return ExtendStrategy::SameAsRequested;
    reject("use kNextPowerOfTwo or kSameAsRequested");
  }

  bool shrinks(bool cuda) const {
    const std::string_view own = cuda ? "gpu" : "cpu";
    bool found = false;
    for (const std::string_view item : split(text, ';')) {
      const std::string_view device = item.substr(0, item.find(':'));
      if (!item.empty() && device != "gpu" && device != "cpu") reject(fmt::format("name the arena, as {}:0", own));
      found = found || device == own;
    }
    return found;
  }
};

struct Level {
  int number;
  std::string_view name;
};
constexpr Level kLevels[] = {{0, "ORT_DISABLE_ALL"},
                             {1, "ORT_ENABLE_BASIC"},
                             {2, "ORT_ENABLE_EXTENDED"},
                             {3, "ORT_ENABLE_LAYOUT"},
                             {99, "ORT_ENABLE_ALL"}};

int parseLevel(const Given& given) {
  for (const Level& level : kLevels)
    if (lowercase(given.text) == lowercase(level.name) || given.text == std::to_string(level.number))
      return level.number;
  given.reject("use ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED, ORT_ENABLE_LAYOUT or ORT_ENABLE_ALL");
}

std::string levelName(int number) {
  for (const Level& level : kLevels)
    if (level.number == number) return std::string(level.name);
  return std::to_string(number);
}

std::string flagText(bool flag) { return flag ? "1" : "0"; }

enum class Provider : uint8_t { Both, Cuda, Cpu };

struct Key {
  std::string_view name;
  Provider provider;
  void (*read)(OrtSettings&, const Given&);
  /// Null for a second name of the same setting.
  std::string (*write)(const OrtSettings&);

  bool appliesTo(bool cuda) const { return provider != (cuda ? Provider::Cpu : Provider::Cuda); }
};

template <bool OrtSettings::*field>
constexpr Key flagKey(std::string_view name, Provider provider = Provider::Both) {
  return {name, provider, [](OrtSettings& settings, const Given& given) { settings.*field = given.flag(); },
          [](const OrtSettings& settings) { return flagText(settings.*field); }};
}

template <int64_t ArenaConfig::*field, int64_t (Given::*parse)() const>
constexpr Key arenaKey(std::string_view name, Provider provider = Provider::Both) {
  return {name, provider, [](OrtSettings& settings, const Given& given) { settings.arena.*field = (given.*parse)(); },
          [](const OrtSettings& settings) { return std::to_string(settings.arena.*field); }};
}

constexpr Key kKeys[] = {
    flagKey<&OrtSettings::memoryPatterns>("enable_mem_pattern"),
    flagKey<&OrtSettings::memoryReuse>("enable_mem_reuse"),
    flagKey<&OrtSettings::usesArena>("enable_cpu_mem_arena", Provider::Cpu),
    flagKey<&OrtSettings::weightsOutsideArena>("session.use_device_allocator_for_initializers"),
    {"graph_optimization_level", Provider::Both,
     [](OrtSettings& settings, const Given& given) { settings.optimizationLevel = parseLevel(given); },
     [](const OrtSettings& settings) { return levelName(settings.optimizationLevel); }},
    {"arena_extend_strategy", Provider::Both,
     [](OrtSettings& settings, const Given& given) { settings.arena.strategy = given.strategy(); },
     [](const OrtSettings& settings) -> std::string {
       return settings.arena.strategy == ExtendStrategy::SameAsRequested ? "kSameAsRequested" : "kNextPowerOfTwo";
     }},
    arenaKey<&ArenaConfig::limit, &Given::limit>("gpu_mem_limit", Provider::Cuda),
    arenaKey<&ArenaConfig::limit, &Given::limit>("max_mem", Provider::Cpu),
    {"max_mem", Provider::Cuda, [](OrtSettings& settings, const Given& given) { settings.arena.limit = given.limit(); },
     nullptr},
    arenaKey<&ArenaConfig::initialChunkBytes, &Given::intBytes>("initial_chunk_size_bytes"),
    arenaKey<&ArenaConfig::maxDeadBytes, &Given::intBytes>("max_dead_bytes_per_chunk"),
    arenaKey<&ArenaConfig::initialGrowthBytes, &Given::intBytes>("initial_growth_chunk_size_bytes"),
    arenaKey<&ArenaConfig::maxExtendBytes, &Given::limit>("max_power_of_two_extend_bytes"),
    {"memory.enable_memory_arena_shrinkage", Provider::Both,
     [](OrtSettings& settings, const Given& given) { settings.shrinksAfterRun = given.shrinks(settings.cuda); },
     [](const OrtSettings& settings) -> std::string {
       if (!settings.shrinksAfterRun) return "";
       return settings.cuda ? "gpu:0" : "cpu:0";
     }},
};

/// The plugin provider has the arena's keys under "arena.".
std::string plainName(const std::string& name) {
  constexpr std::string_view kPrefix = "arena.";
  return name == "arena.extend_strategy" ? "arena_extend_strategy"
         : name.starts_with(kPrefix)     ? name.substr(kPrefix.size())
                                         : name;
}

const Key& findKey(const std::string& name, bool cuda) {
  std::vector<std::string> names;
  bool isOtherProviders = isProviderOption(name);
  for (const Key& key : kKeys) {
    if (key.appliesTo(cuda) && key.name == name) return key;
    if (key.appliesTo(cuda)) names.emplace_back(key.name);
    isOtherProviders = isOtherProviders || key.name == name;
  }
  if (isOtherProviders)
    throw BadInput(fmt::format("--set {}: it applies only to --runtime {}", name, cuda ? "ort-cpu" : "ort-cuda"));
  std::vector<std::string> all = providerOptionNames();
  all.insert(all.end(), names.begin(), names.end());
  std::string remedy = suggestion(name, cuda ? all : names);
  for (const std::string& known : names)
    if (known.ends_with("." + name)) remedy = fmt::format("; did you mean '{}'?", known);
  if (remedy.empty()) remedy = "; those modelled are " + join(names, ", ");
  throw BadInput(fmt::format("--set: {} is not an ONNX Runtime option that memplan models{}", quote(name), remedy));
}

}  // namespace

Settings OrtSettings::changed() const {
  const OrtSettings defaults{.cuda = cuda};
  Settings settings;
  for (const Key& key : kKeys)
    if (key.appliesTo(cuda) && key.write != nullptr && key.write(*this) != key.write(defaults))
      settings.emplace_back(key.name, key.write(*this));
  settings.insert(settings.end(), providerOptions.begin(), providerOptions.end());
  return settings;
}

OrtSettings OrtSettings::tuned() const {
  OrtSettings settings = *this;
  settings.memoryPatterns = false;
  settings.shrinksAfterRun = false;  // It would return the pre-sized region.
  if (cuda) {
    settings.weightsOutsideArena = true;
    settings.arena.strategy = ExtendStrategy::SameAsRequested;
  } else {
    settings.usesArena = false;  // On the host, malloc is cheap enough to need no pool.
  }
  return settings;
}

bool parseOrtFlag(std::string_view key, std::string_view text) { return Given{key, text}.flag(); }

OrtSettings parseOrtSettings(const RuntimeOptions& options) {
  OrtSettings settings{.cuda = !options.runsOnHost()};
  for (const auto& [name, text] : options.settings) {
    if (settings.cuda && isProviderOption(name)) {
      setProviderOption(settings, name, text);
    } else {
      findKey(plainName(name), settings.cuda).read(settings, {name, text});
    }
  }
  settings.arena.limit = std::min(settings.arena.limit, options.limitBytes.value_or(kInfinity));
  return options.tuned ? settings.tuned() : settings;
}

OrtPlace ortPlaceOf(const std::string& key, bool cuda) {
  if (isProviderOption(key)) return OrtPlace::Provider;
  if (key.starts_with("session.")) return OrtPlace::SessionConfig;
  if (key.starts_with("memory.")) return OrtPlace::RunConfig;
  if (key.starts_with("enable_") || key == "graph_optimization_level") return OrtPlace::SessionOption;
  return cuda && (key == "arena_extend_strategy" || key == "gpu_mem_limit") ? OrtPlace::Provider : OrtPlace::Arena;
}

int modelledOrtMinor(const std::optional<RuntimeVersion>& version) {
  if (!version) return kNewestOrtMinor;
  if (!version->isInstalled && (version->major != 1 || version->minor < kOldestOrtMinor))
    throw BadInput(fmt::format("--runtime-version: {} is not modelled; use 1.{} to 1.{}", quote(version->toString()),
                               kOldestOrtMinor, kNewestOrtMinor));
  return version->major > 1 ? kNewestOrtMinor : std::clamp(version->minor, kOldestOrtMinor, kNewestOrtMinor);
}

}  // namespace memplan
