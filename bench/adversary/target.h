#pragma once

#include "cost_models/ort/ort_runtime.h"

namespace memplan::adversary {

/// A runtime, with what an attacker wants to know of its insides. It is never asked whether something fits.
class Target {
 public:
  explicit Target(const Runtime& runtime) : runtime_(runtime), ort_(dynamic_cast<const OrtRuntime*>(&runtime)) {}

  const AllocationProgram& program() const { return runtime_.program(); }
  const ProgramSizer& sizer() const { return runtime_.sizer(); }
  size_t variantCount() const { return runtime_.facts().variants.size(); }
  std::unique_ptr<Process> start(const ProcessSetup& setup) const { return runtime_.start(setup); }

  /// Whether the arena of its processes can be seen.
  bool isTransparent() const { return ort_ != nullptr; }
  bool leaks() const { return hasPatterns() && ort_->session().blockKeepsTag; }
  std::optional<int64_t> patternKey(const Point& shape) const {
    return hasPatterns() ? std::optional(ort_->session().patternKey(shape)) : std::nullopt;
  }
  int64_t patternBytes(const SizedRun& run) const {
    const ReplayScript* script = hasPatterns() ? ort_->session().script : nullptr;
    return script != nullptr ? script->patternBlockBytes(script->record(run.bufferBytes)) : 0;
  }

 private:
  bool hasPatterns() const { return ort_ != nullptr && ort_->session().patternKey; }

  const Runtime& runtime_;
  const OrtRuntime* ort_;
};

inline int64_t largestBufferOf(const SizedRun& run) {
  return run.bufferBytes.empty() ? 0 : std::ranges::max(run.bufferBytes);
}

/// The largest free chunk that only patterns can use.
inline int64_t largestLeakOf(const Process& process) {
  const Arena* arena = arenaOf(process);
  return arena != nullptr ? arena->largestFreeBytes(SessionModel::kBlockTag) : 0;
}

/// The sizes that decide how later runs fare.
inline std::vector<int64_t> conditionOf(const Process& process) {
  const Arena* arena = arenaOf(process);
  if (arena == nullptr) return {};
  std::vector<int64_t> sizes;
  arena->forEachFree([&](int64_t bytes, Arena::Tag tag) {
    if (tag == Arena::kUntagged) sizes.push_back(bytes);
  });
  std::ranges::sort(sizes, std::greater());
  sizes.insert(sizes.end(), {arena->nextRegionBytes(), arena->roomBytes(), largestLeakOf(process)});
  return sizes;
}

}  // namespace memplan::adversary
