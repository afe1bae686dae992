#pragma once

#include <string>
#include <string_view>

namespace memplan {

/// Replaces the file at `path` whole or not at all; a link is followed, and a pipe, a device or an open
/// stream such as /dev/stdout is written to. Throws BadInput, which names `flag`; also for a protected file.
void writeFileAtomically(const std::string& path, std::string_view content, std::string_view flag);

/// The same for a new file. It also throws if there is one already.
void createFileAtomically(const std::string& path, std::string_view content, std::string_view flag);

}  // namespace memplan
