#pragma once

#include <span>
#include <string_view>

#include "measure/diagnose/log/logged_failure.h"

namespace memplan {

/// One phrase that a program prints about a failure, and what it means.
struct Wording {
  enum class Role : uint8_t {
    Reports,    ///< A failure. It continues the one just before it, unless they contradict each other.
    Echoes,     ///< The same, but each layer of the program that repeats the failure may give a size of its own.
    Concludes,  ///< An echo that is the last of its failure.
    Mentions,   ///< Words about memory in an unknown message. They count only where a log has nothing better.
    Details,    ///< More about the failure just before it; nothing by itself.
    Leads,      ///< Says where the next failure happened, as a traceback's frame does. The last such counts.
    Surrounds,  ///< The same for the failures on both sides of it.
    Restarts,   ///< A new message starts: what led up to here is void.
    Advises,    ///< What follows is quoted as an example, and did not happen.
    Succeeds,   ///< An engine was built, so the builder survived what it reported before.
    GivesUp,    ///< A failure only after a skipped tactic.
    Summarises  ///< A part of memory_summary(), whose Device starts a table.
  };

  /// As it is printed. Case, white space, quotes and commas do not count. In braces:
  ///   {request}, {free}, ...  a size with its unit        {device}, {wanted tokens}, ...  a count
  ///   {request bytes}, ...    a number of bytes           {request rounded}   the same, a multiple of 256
  ///   {request unsure}        bytes, or else megabytes    {n}, {size}, {word} not kept
  ///   {op}, {node}            names                       {one|another|}      alternatives
  ///   {segment}               a request, see Figure       {alone}             nothing else is on the line
  ///   {in error}              it is alone, or the reason in a sentence such as "error in f: ..."
  ///   {one word}              it is printed with no space
  std::string_view text;
  Role role = Role::Reports;
  Circumstances says;
};

struct WordingGroup {
  std::string_view source;  ///< What prints them.
  Reporter reporter = Reporter::Unknown;
  std::vector<Wording> wordings;
};

/// Of two wordings that match at one place, the longer match counts, and then the earlier row.
std::span<const WordingGroup> allWordings();

}  // namespace memplan
