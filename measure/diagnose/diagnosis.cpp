#include "measure/diagnose/diagnosis.h"

#include <fmt/core.h>

#include <utility>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "measure/diagnose/log/log_reader.h"

namespace memplan {

std::string_view nameOf(Cause cause) {
  constexpr std::string_view kNames[] = {"none",     "cache",         "fragmentation", "large_tensor",  "retained",
                                         "loader",   "other_process", "limit",         "weights",       "workspace",
                                         "kv_cache", "host_memory",   "corrupt_size",  "skipped_tactic"};
  return kNames[static_cast<size_t>(cause)];
}

std::string_view nameOf(Reporter reporter) {
  constexpr std::string_view kNames[] = {"",     "PyTorch",   "ONNX Runtime", "TensorRT",
                                         "vLLM", "llama.cpp", "XLA",          "the system"};
  return kNames[static_cast<size_t>(reporter)];
}

std::string_view nameOf(MemoryKind memory) {
  constexpr std::string_view kNames[] = {"", "device", "host"};
  return kNames[static_cast<size_t>(memory)];
}

std::string_view nameOf(Stage stage) {
  constexpr std::string_view kNames[] = {"", "loading", "building", "running", "training"};
  return kNames[static_cast<size_t>(stage)];
}

std::string_view nameOf(Outcome outcome) {
  constexpr std::string_view kNames[] = {"failed", "suspected", "survived"};
  return kNames[static_cast<size_t>(outcome)];
}

std::string_view nameOf(Quantity quantity) {
  constexpr std::string_view kNames[] = {"request_bytes",      "total_bytes",     "free_bytes",     "available_bytes",
                                         "limit_bytes",        "allocated_bytes", "reserved_bytes", "unallocated_bytes",
                                         "this_process_bytes", "process_bytes",   "device",         "tokens_wanted",
                                         "tokens_that_fit",    "earlier_failures"};
  return kNames[static_cast<size_t>(quantity)];
}

Diagnosis diagnose(const ByteSource& evidence, const DiagnosisHints& hints) {
  std::string_view first = evidence();
  if (trim(first).empty() && first.size() < TextReader::kLongestLine)
    throw BadInput("is empty; give a memory snapshot, an error message or a watch log");
  if (first.starts_with("PK\x03\x04"))
    throw BadInput(
        "is a zip file, such as a checkpoint of torch.save; write a snapshot with torch.cuda.memory._dump_snapshot");
  const bool isPickle = first.starts_with('\x80');
  size_t total = 0;
  const ByteSource bytes = [&] {
    const std::string_view piece = first.empty() ? evidence() : std::exchange(first, {});
    total += piece.size();
    if (total > limits::kEvidenceBytes)
      throw BadInput("is over 2 GiB; record fewer entries, or pass the end of the log");
    return piece;
  };
  if (isPickle) {
    std::string content;
    for (std::string_view piece; !(piece = bytes()).empty();) content += piece;
    return diagnoseSnapshot(content, hints);
  }
  TextReader text(bytes);
  if (auto found = diagnoseWatchLog(text, hints)) return std::move(*found);
  if (auto found = diagnoseLog(readLog(text), hints)) return std::move(*found);
  throw BadInput("is no memory snapshot or watch log, and holds no out-of-memory message or memory_summary()");
}

Diagnosis diagnoseLoader(const LoaderFacts& facts) {
  Diagnosis diagnosis{.source = "stated times", .loader = forecastLoader(facts)};
  const LoaderForecast& forecast = *diagnosis.loader;
  diagnosis.findings.push_back(
      {forecast.isBottleneck() ? Cause::Loader : Cause::None,
       fmt::format("the GPU waits for data {:.0f}% of the time: a batch takes {:.3g} s to load and {:.3g} s to compute",
                   100 * forecast.idleShare, *facts.loadSeconds, *facts.stepSeconds)});
  return diagnosis;
}

}  // namespace memplan
