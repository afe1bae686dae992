#pragma once

#include <string>
#include <string_view>

/// The files that this run must not write over: those that it reads, and those that it has written. They are known by
/// identity, so that a link or another spelling of the path is the same file.
namespace memplan {

/// Both do nothing unless `path` is a regular file.
void protectInput(const std::string& path);
void protectOutput(const std::string& path);

/// Throws BadInput, which names `flag`.
void requireUnprotected(const std::string& path, std::string_view flag);

}  // namespace memplan
