#include "job/profile.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

constexpr const char* kProfileFormat = "memplan-device-profile";
constexpr int kProfileVersion = 1;
constexpr size_t kLargestProfileBytes = kMiB;
constexpr std::string_view kProfileRemedy = "write one with memplan validate --save-profile";

std::optional<int64_t> profileBytes(const nlohmann::json& profile, const char* key) {
  const auto found = profile.find(key);
  if (found == profile.end() || found->is_null()) return std::nullopt;
  // Some tools write every number as a float.
  const double bytes = found->is_number() ? found->get<double>() : -1;
  if (bytes < 0 || bytes > static_cast<double>(limits::kBytes) || bytes != std::floor(bytes))
    throw BadInput(fmt::format("has a \"{}\" that is not a whole number of bytes; {}", key, kProfileRemedy));
  return static_cast<int64_t>(bytes);
}

std::string profileText(const nlohmann::json& profile, const char* key) {
  const auto found = profile.find(key);
  return found != profile.end() && found->is_string() ? found->get<std::string>() : "";
}

nlohmann::json parseProfileJson(std::string_view text) {
  try {
    return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception&) {
    throw BadInput(fmt::format("is not valid JSON; {}", kProfileRemedy));
  }
}

}  // namespace

std::string formatDeviceProfile(const DeviceProfile& profile) {
  using Json = nlohmann::ordered_json;
  const auto orNull = [](std::optional<int64_t> bytes) { return bytes ? Json(*bytes) : Json(); };
  const Json json = {{"format", kProfileFormat},
                     {"version", kProfileVersion},
                     {"device", profile.device},
                     {"capacity_bytes", profile.capacityBytes},
                     {"context_bytes", orNull(profile.contextBytes)},
                     {"workspace_bytes", orNull(profile.workspaceBytes)},
                     {"runtime", profile.runtime},
                     {"model", profile.model}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

DeviceProfile parseDeviceProfile(std::string_view text) {
  const nlohmann::json json = parseProfileJson(text);
  if (profileText(json, "format") != kProfileFormat)
    throw BadInput(fmt::format("is not a device profile; {}", kProfileRemedy));
  if (const auto version = json.find("version"); version == json.end() || *version != kProfileVersion)
    throw BadInput(fmt::format("is not of format version {}, the one that this memplan reads; upgrade memplan, or {}",
                               kProfileVersion, kProfileRemedy));
  const int64_t capacity = profileBytes(json, "capacity_bytes").value_or(0);
  if (capacity == 0) throw BadInput(fmt::format("gives no \"capacity_bytes\"; {}", kProfileRemedy));
  return {.device = profileText(json, "device"),
          .capacityBytes = capacity,
          .contextBytes = profileBytes(json, "context_bytes"),
          .workspaceBytes = profileBytes(json, "workspace_bytes"),
          .runtime = profileText(json, "runtime"),
          .model = profileText(json, "model")};
}

DeviceProfile readDeviceProfile(const std::string& path) {
  const std::string text = readSmallText(path, kLargestProfileBytes);
  try {
    return parseDeviceProfile(text);
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{}: {}", printable(path), error.what()));
  }
}

}  // namespace memplan
