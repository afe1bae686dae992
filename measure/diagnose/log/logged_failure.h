#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

/// What a log says of a failure. Nothing here is inferred from the figures, and Unknown means that it does not say.
namespace memplan {

enum class Reporter : uint8_t { Unknown, PyTorch, OnnxRuntime, TensorRt, Vllm, LlamaCpp, Xla, System };
enum class MemoryKind : uint8_t { Unknown, Device, Host };
enum class Stage : uint8_t { Unknown, Loading, Building, Running, Training };

/// What the memory was for, or which rule refused it.
enum class Subject : uint8_t {
  Unknown,
  Context,  ///< The first thing that a process puts on a device.
  LibraryHandle,
  KvCache,
  ComputeBuffer,  ///< llama.cpp's scratch memory.
  Workspace,      ///< A convolution's.
  Tactic,         ///< One of the kernels that TensorRT tries for a layer.
  EveryTactic,    ///< None was left for a layer.
  SharedMemory,
  PinnedMemory,
  ArenaLimit,
  FractionLimit,
  WorkspaceLimit,
  ContainerLimit,
  StartupShare,  ///< The part of the device that vLLM wants free before it starts.
  Unrecognised,  ///< The wording is not known.
  Overflow,      ///< A size too large to be printed.
};

/// The gravest first.
enum class Outcome : uint8_t {
  Failed,
  Suspected,  ///< An error that a lack of memory often causes, but that does not say so.
  Survived,   ///< The program went on.
};

struct Circumstances {
  Reporter reporter = Reporter::Unknown;
  MemoryKind memory = MemoryKind::Unknown;
  Stage stage = Stage::Unknown;
  Subject subject = Subject::Unknown;
  Outcome outcome = Outcome::Failed;

  auto operator<=>(const Circumstances&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs
};

/// Sizes are in bytes, whatever unit they were printed in.
enum class Quantity : uint8_t {
  Request,
  Total,
  Free,       ///< On the device.
  Available,  ///< Under the rule that refused.
  Limit,
  Allocated,
  Reserved,
  Unallocated,  ///< Reserved, and not allocated.
  ThisProcess,
  SomeProcess,  ///< See LoggedFailure::processBytes.
  // Counts.
  Device,
  TokensWanted,
  TokensThatFit,
  EarlierFailures,
};

struct Figure {
  int64_t value = 0;       ///< It stops at kInfinity.
  int64_t slack = 0;       ///< How far the rounding of the print may have moved it, either way.
  std::string printed;     ///< "1.50 GiB"; the number alone for bytes and counts.
  bool isSegment = false;  ///< PyTorch quotes the segment that a request would have taken.

  auto operator<=>(const Figure&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Figures : std::map<Quantity, Figure> {
  std::optional<int64_t> operator()(Quantity quantity) const {
    const auto found = find(quantity);
    return found == end() ? std::nullopt : std::optional(found->second.value);
  }
};

struct LoggedFailure : Circumstances {
  std::string process;  ///< The label of its lines, such as "rank3"; empty for none.
  std::string node;
  std::string op;
  Figures figures;
  /// What each process holds that is listed by its number. In a container, the one that failed is among them.
  std::vector<int64_t> processBytes;
  bool isInsideVllm = false;

  auto operator<=>(const LoggedFailure&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct LogFacts {
  struct Entry {
    LoggedFailure failure;
    int64_t times = 1;  ///< How often the log has it.
  };

  /// By outcome, and then in the order of the log.
  std::vector<Entry> failures;
  int64_t unlisted = 0;  ///< Reports of further failures, past the most that are kept.
  /// Of the memory_summary() with the most reserved. Allocated and Reserved are peaks.
  std::optional<Figures> summary;
};

}  // namespace memplan
