#include "core/byte_size.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

std::optional<long double> unitSize(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (suffix == "b") return std::pow(1000.0L, power + 1);
  if (suffix.empty() || suffix == "i" || suffix == "ib") return std::pow(1024.0L, power + 1);
  return std::nullopt;
}

/// Without a unit, less than this is meant as MiB, GiB or a share: no card, and nothing set aside on one, is so small.
int64_t leastWithoutUnit(std::string_view flag) {
  constexpr int64_t kLeastOfADevice = 100'000;
  for (const std::string_view ofADevice : {"--vram", "--reserve", "--overhead", "--headroom", "--ram"})
    if (flag == ofADevice) return kLeastOfADevice;
  return flag == "--scratch" || flag == "--max-growth" ? kKiB : 1;
}

}  // namespace

int64_t parseByteSize(std::string_view text, std::string_view flag) {
  const std::string lowered = lowercase(trim(text));
  const std::string number = lowered.substr(0, lowered.find_first_not_of("0123456789."));
  char* end = nullptr;
  const long double count = std::strtold(number.c_str(), &end);
  if (number.empty() || *end != '\0') {
    throw BadInput(fmt::format("{}: {} is not a size; write it like 15G, 500M or 16GB", flag, quote(text)));
  }
  const std::string_view unit = trim(std::string_view(lowered).substr(number.size()));
  const auto size = unitSize(unit);
  if (!size) {
    throw BadInput(fmt::format("{}: unknown unit {} in {}; use K, M, G or T (powers of 1024), or KB, MB, GB or TB",
                               flag, quote(unit), quote(text)));
  }
  if (unit.empty() && count != 0 && (count != std::floor(count) || count < leastWithoutUnit(flag))) {
    throw BadInput(fmt::format("{0}: {1} has no unit, and is hardly meant as bytes; write {2}G, {2}M or {2}B", flag,
                               quote(text), number));
  }
  // The nudge keeps 0.3GB from landing a hair under a whole number.
  const long double bytes = std::floor(count * *size + 1e-6L);
  if (bytes > static_cast<long double>(limits::kBytes)) {
    throw BadInput(fmt::format("{}: {} overflows 64 bits; use a smaller size", flag, quote(text)));
  }
  return static_cast<int64_t>(bytes);
}

std::string formatBytes(int64_t bytes) {
  const auto in = [&](int64_t unit) { return static_cast<double>(bytes) / static_cast<double>(unit); };
  if (std::abs(bytes) >= kGiB) return fmt::format("{:.2f} GiB", in(kGiB));
  if (std::abs(bytes) >= kMiB) return fmt::format("{:.1f} MiB", in(kMiB));
  if (std::abs(bytes) >= kKiB) return fmt::format("{:.1f} KiB", in(kKiB));
  return fmt::format("{} B", bytes);
}

int64_t roundUpToPrintable(int64_t bytes) {
  const int64_t unit = bytes >= kGiB ? kGiB : bytes >= kMiB ? kMiB : bytes >= kKiB ? kKiB : 1;
  const int64_t lastDigit = unit / (unit == kGiB ? 100 : 10);
  const int64_t printed = parseByteSize(formatBytes(std::min(bytes, limits::kBytes / 2)), "");
  return printed >= bytes ? printed : parseByteSize(formatBytes(printed + lastDigit), "");
}

}  // namespace memplan
