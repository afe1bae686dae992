#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/byte_size.h"
#include "core/interval.h"

#include "job/runtime_options.h"

namespace memplan {

/// The options of PYTORCH_ALLOC_CONF that change what the caching allocator reserves, with PyTorch's defaults.
struct AllocatorSettings {
  bool expandableSegments = false;
  int64_t maxSplitBytes = kInfinity;
  int64_t maxNonSplitRoundingBytes = 20 * kMiB;
  int64_t largeSegmentBytes = 20 * kMiB;
  /// Entry i is for requests of 2^i to 2^(i+1) MiB, and the ends also for all beyond. 0 and 1 mean no such rounding.
  std::array<uint16_t, 16> roundupDivisions{};
  double garbageCollectionThreshold = 0;  ///< It acts only under a memory fraction below 1.
  double memoryFraction = 1;
  bool throwsAtFraction = false;  ///< A request past the fraction fails at once, with no cache given back first.

  bool operator==(const AllocatorSettings&) const = default;

  /// "expandable_segments:True,max_split_size_mb:128". Throws BadInput.
  static AllocatorSettings parse(std::string_view config);
  /// The "key:value" parts of such a text.
  static std::vector<std::string> optionsOf(std::string_view config);
  /// With one of those on top. Throws BadInput.
  AllocatorSettings withOption(std::string_view option) const;
  /// With the pairs of --set on top. Throws BadInput.
  AllocatorSettings with(const std::vector<std::pair<std::string, std::string>>& pairs) const;
  /// The names that `set` acts on.
  static std::vector<std::string> keys();
  /// False for a key that is no option of the allocator. Throws BadInput for a bad value.
  bool set(std::string_view key, std::string_view value);
  /// Those that differ from the defaults, as `set` takes them.
  std::vector<std::pair<std::string, std::string>> changed() const;
  /// The same, as `parse` takes them.
  std::string format() const;
};

/// Those that `options` sets, with the tuned ones.
AllocatorSettings allocatorSettingsOf(const RuntimeOptions& options);

}  // namespace memplan
