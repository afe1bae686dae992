#include "job/runtime_options.h"

#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr std::string_view kRuntimeNames[] = {"ort-cuda", "ort-cpu", "torch", "tensorrt", "ideal"};

}  // namespace

std::string_view nameOf(RuntimeKind kind) { return kRuntimeNames[static_cast<size_t>(kind)]; }

RuntimeKind runtimeKindNamed(std::string_view name) {
  const std::vector<std::string> names(std::begin(kRuntimeNames), std::end(kRuntimeNames));
  if (const auto found = std::ranges::find(names, lowercase(name)); found != names.end())
    return static_cast<RuntimeKind>(found - names.begin());
  throw BadInput(fmt::format("--runtime: {} is unknown; use one of {}{}", quote(name), join(names, ", "),
                             suggestion(name, names)));
}

std::optional<RuntimeVersion> RuntimeVersion::parse(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '.');
  uint16_t major = 0;
  uint16_t minor = 0;
  if (parts.size() < 2 || llvm::StringRef(parts[0]).getAsInteger(10, major) ||
      llvm::StringRef(parts[1]).getAsInteger(10, minor))
    return std::nullopt;
  return RuntimeVersion{major, minor};
}

std::string RuntimeVersion::toString() const { return fmt::format("{}.{}", major, minor); }

}  // namespace memplan
