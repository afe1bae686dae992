#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace memplan {

constexpr int64_t kKiB = int64_t{1} << 10;
constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kGiB = int64_t{1} << 30;

/// "15G", "1.5 GiB" (powers of 1024), "16GB" (powers of 1000) or plain bytes. Throws BadInput, which names `flag`.
int64_t parseByteSize(std::string_view text, std::string_view flag);
/// In binary units: "512 B", "97.3 MiB", "15.00 GiB".
std::string formatBytes(int64_t bytes);
/// The least size from `bytes` up that `parseByteSize` reads back unchanged from `formatBytes`.
int64_t roundUpToPrintable(int64_t bytes);

}  // namespace memplan
