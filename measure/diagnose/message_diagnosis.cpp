// Out-of-memory messages and memory_summary(), found anywhere in a log.
#include <fmt/core.h>

#include <charconv>

#include "core/byte_size.h"
#include "core/limits.h"
#include "measure/diagnose/causes.h"

namespace memplan {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// In lower case and without white space or colour codes, since logs break lines anywhere.
std::string squeezeLog(std::string_view text) {
  std::string squeezed;
  squeezed.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    if (c == '\x1B') i = std::min(text.find_first_not_of("[0123456789;", i + 1), text.size());
    // A message inside JSON has its line breaks escaped.
    if (c == '\\' && text.substr(i + 1, 1) == "n") ++i;
    if (c > ' ' && c < 0x7F && c != '\\') squeezed += static_cast<char>(std::tolower(c));
  }
  return squeezed;
}

/// A size as printed, and all that would have been printed so.
struct PrintedSize {
  int64_t bytes = 0;
  int64_t slack = 0;
};

std::optional<PrintedSize> sizeAtStart(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  double number = 0;
  if (std::from_chars(digits.begin(), digits.end(), number, std::chars_format::fixed).ec != std::errc())
    return std::nullopt;
  const std::string_view unit = text.substr(digits.size(), 3);
  const size_t power =
      unit.size() > 1 && (unit.substr(1) == "ib" || unit[1] == 'b') ? std::string_view(".kmgt").find(unit[0]) : 0;
  const double scale = power == kNowhere ? 1 : static_cast<double>(int64_t{1} << (10 * power));
  return PrintedSize{static_cast<int64_t>(std::min(number * scale, static_cast<double>(limits::kBytes))),
                     static_cast<int64_t>(scale / 200)};
}

std::optional<PrintedSize> sizeAfter(std::string_view text, std::string_view phrase) {
  const size_t at = text.find(phrase);
  return at == kNowhere ? std::nullopt : sizeAtStart(text.substr(at + phrase.size()));
}

std::optional<PrintedSize> sizeBefore(std::string_view text, std::string_view phrase) {
  for (size_t at = text.find(phrase); at != kNowhere; at = text.find(phrase, at + 1)) {
    for (const std::string_view unit : {"kib", "mib", "gib", "bytes"}) {
      if (!text.substr(0, at).ends_with(unit)) continue;
      const size_t start = text.substr(0, at - unit.size()).find_last_not_of("0123456789.") + 1;
      return sizeAtStart(text.substr(text.find_first_not_of('.', start)));
    }
  }
  return std::nullopt;
}

std::optional<int64_t> firstOf(std::initializer_list<std::optional<PrintedSize>> sizes) {
  for (const std::optional<PrintedSize>& size : sizes)
    if (size) return size->bytes;
  return std::nullopt;
}

/// From the last place that has one of the phrases to well past the end of a message.
std::string_view lastPassage(std::string_view log, std::initializer_list<std::string_view> phrases) {
  constexpr size_t kLongestMessage = 4000;
  for (const std::string_view phrase : phrases)
    if (const size_t at = log.rfind(phrase); at != kNowhere) return log.substr(at, kLongestMessage);
  return "";
}

Diagnosis diagnoseRequestAlone(std::string source, Interval request, std::optional<int64_t> capacity) {
  Diagnosis diagnosis{.source = std::move(source), .capacityBytes = capacity, .failedRequest = request};
  const bool isLarge = request.hi >= (capacity ? *capacity / 10 : kGiB);
  diagnosis.findings.push_back(
      {isLarge ? Cause::LargeTensor : Cause::None,
       fmt::format("{} request for {} failed", isLarge ? "one" : "a modest", formatBytes(request.hi))});
  diagnosis.doubts.emplace_back(
      "The message does not say what else was held, so it cannot tell a full device from fragmentation. Add --model "
      "with "
      "its ranges to name the tensor; memplan MODEL shows the rest.");
  return diagnosis;
}

std::optional<Diagnosis> diagnoseTorchMessage(std::string_view log, const DiagnosisHints& hints) {
  const std::string_view text = lastPassage(log, {"triedtoallocate", "wouldexceedallowedmemory"});
  std::optional<PrintedSize> request = sizeAfter(text, text.starts_with("tried") ? "triedtoallocate" : "requested:");
  if (text.starts_with("triedtoallocatemorethan1eb")) request = {limits::kBytes};
  const size_t hostFailure = log.rfind("defaultcpuallocator:");
  if (!request || (hostFailure != kNowhere && log.data() + hostFailure + 100 > text.data())) return std::nullopt;
  // The message quotes the segment that the request would have taken.
  const int64_t segment = request->bytes;
  const Interval requested =
      segment == 2 * kMiB ? Interval{1, kMiB}
      : segment == 20 * kMiB
          ? Interval{kMiB, segment}
          : Interval{std::max<int64_t>(segment - request->slack - 2 * kMiB, 1), segment + request->slack};
  const auto total = firstOf({sizeAfter(text, "totalcapacityof"), sizeAfter(text, "totalcapactyof"),
                              sizeBefore(text, "totalcapacity"), sizeAfter(text, "devicelimit:")});
  const auto free =
      firstOf({sizeBefore(text, "isfree"), sizeBefore(text, "free"), sizeAfter(text, "accordingtocuda):")});
  const auto allocated = firstOf({sizeBefore(text, "isallocatedbypytorch"), sizeBefore(text, "alreadyallocated"),
                                  sizeAfter(text, "currentlyallocated:")});
  const std::string source = "an out-of-memory message of PyTorch";
  if (!free || !allocated) return diagnoseRequestAlone(source, requested, total ? total : hints.capacityBytes);
  Failure failure{
      segment, *allocated,
      firstOf({sizeBefore(text, "isreservedbypytorchbutunallocated"), sizeBefore(text, "cached")}).value_or(0), *free};
  if (const auto reserved = sizeBefore(text, "reservedintotal"))
    failure.strandedBytes = std::max<int64_t>(reserved->bytes - *allocated, 0);
  const int64_t reserved = *allocated + failure.strandedBytes;
  const int64_t outside = total.value_or(0) - reserved - *free;
  const auto limit = firstOf({sizeBefore(text, "allowed"), sizeAfter(text, "memoryfraction):")});
  if (limit) failure.freeBytes = std::clamp<int64_t>(*limit - reserved, 0, *free);

  Diagnosis diagnosis{.source = source,
                      .findings = {explainFailure(failure)},
                      .peakAllocatedBytes = allocated,
                      .peakReservedBytes = reserved,
                      .capacityBytes = failure.capacityBytes(),
                      .failedRequest = requested};
  const Cause cause = diagnosis.findings.front().cause;
  if (outside > std::max(2 * kGiB, total.value_or(0) / 5) && total < limits::kBytes) {
    diagnosis.findings.push_back(
        {Cause::None,
         fmt::format("{} of the device was held outside PyTorch's allocator, by other processes or libraries",
                     formatBytes(outside))});
    diagnosis.fixes.push_back({"free the device: nvidia-smi lists the processes on it"});
  }
  if (failure.freeBytes < *free)
    diagnosis.fixes.push_back({fmt::format("raise the memory fraction, which allows only {}", formatBytes(*limit))});
  diagnosis.fixes.push_back({cause == Cause::Fragmentation
                                 ? "expandable_segments:True; empty_cache() cannot help, as it has just run"
                                 : "smaller inputs or batches"});
  if (*allocated > failure.capacityBytes() / 2)
    diagnosis.doubts.push_back(
        fmt::format("One message cannot tell a job that needs this much from one that leaks; {}.", kRecordSnapshot));
  return diagnosis;
}

std::optional<Diagnosis> diagnoseEngineMessage(std::string_view text, std::string_view log,
                                               const DiagnosisHints& hints) {
  constexpr std::pair<std::string_view, std::string_view> kWordings[] = {
      {"forrequestedbufferofsize", "ONNX Runtime"},
      {"issmallerthanrequestedbytesof", "ONNX Runtime"},
      {"requestedamountofgpumemory(", "TensorRT"},
      {"insufficientmemoryonrequestedsizeof", "TensorRT"},
      {"requestedsizewas", "TensorRT"},
      {"tacticdevicerequest:", "TensorRT"}};
  for (const auto& [phrase, runtime] : kWordings) {
    const auto size = sizeAfter(lastPassage(log, {phrase}), phrase);
    if (!size) continue;
    // ONNX Runtime may quote the request rounded up to 256 bytes.
    Diagnosis diagnosis = diagnoseRequestAlone(
        fmt::format("an out-of-memory message of {}", runtime),
        {std::max<int64_t>(size->bytes - std::max<int64_t>(size->slack * 200, 256) + 1, 1), size->bytes},
        hints.capacityBytes);
    constexpr std::string_view kNodeLead = "node. Name:'";
    if (const size_t at = text.rfind(kNodeLead); at != kNowhere) {
      const std::string_view rest = text.substr(at + kNodeLead.size(), 200);
      diagnosis.findings.front().site = rest.substr(0, rest.find('\''));
    }
    return diagnosis;
  }
  return std::nullopt;
}

std::optional<Diagnosis> diagnoseSummary(std::string_view log) {
  Diagnosis best;
  // There may be a table for each device.
  for (size_t at = log.find("memorysummary,deviceid"); at != kNowhere;
       at = log.find("memorysummary,deviceid", at + 1)) {
    const std::string_view table = log.substr(at, 6000);
    const auto cell = [&](std::string_view row, bool isPeak) -> std::optional<int64_t> {
      size_t place = table.find(row);
      if (place != kNowhere) place = isPeak ? table.find('|', place + row.size()) : place + row.size() - 1;
      return place == kNowhere ? std::nullopt : firstOf({sizeAtStart(table.substr(place + 1))});
    };
    const auto allocated = cell("|allocatedmemory|", true);
    const auto reserved = cell("|gpureservedmemory|", true);
    if (!allocated || !reserved || reserved < best.peakReservedBytes) continue;
    best = {.source = "PyTorch's memory_summary()",
            .device = firstOf({sizeAfter(table, "deviceid")}),
            .peakAllocatedBytes = allocated,
            .peakReservedBytes = reserved};
    const int64_t stranded = cell("|non-releasablememory|", false).value_or(0);
    const int64_t failures = firstOf({sizeAfter(table, "cudaooms:")}).value_or(0);
    if (stranded >= std::max(64 * kMiB, *reserved / 3)) {
      best.findings.push_back({Cause::Fragmentation, fmt::format("{} of {} lies in gaps between live tensors",
                                                                 formatBytes(stranded), formatBytes(*reserved))});
      best.fixes.push_back({"expandable_segments:True"});
    } else if (failures == 0 && hasLargeGap(*allocated, *reserved)) {
      best.findings.push_back(explainCache(*allocated, *reserved));
    } else {
      best.findings.push_back({Cause::None, failures > 0
                                                ? "memory ran out, but neither cache nor fragmentation explains it"
                                                : "reserved memory is close to what tensors take"});
    }
    best.doubts.push_back(fmt::format("A summary shows neither a leak nor one large tensor; {}.", kRecordSnapshot));
  }
  return best.findings.empty() ? std::nullopt : std::optional(best);
}

std::optional<Diagnosis> diagnoseBareFailure(std::string_view log) {
  Diagnosis diagnosis{.source = "an error message with no figures"};
  if (!lastPassage(log, {"defaultcpuallocator:"}).empty()) {
    diagnosis.findings.push_back({Cause::None, "the host's memory ran out, not the GPU's"});
    diagnosis.fixes.push_back({"fewer DataLoader workers, a lower prefetch_factor, or less data held on the host"});
    return diagnosis;
  }
  if (lastPassage(log, {"outofmemory", "_status_alloc_failed", "cudaerrormemoryallocation"}).empty())
    return std::nullopt;
  diagnosis.findings.push_back({Cause::None,
                                "an allocation failed, probably outside the runtime's allocator: for a context or a "
                                "library, on a device that was already full"});
  diagnosis.doubts.push_back(
      fmt::format("It gives no figures. See what else is on the device with nvidia-smi, or {}.", kRecordSnapshot));
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> diagnoseMessage(std::string_view text, const DiagnosisHints& hints) {
  const std::string log = squeezeLog(text);
  if (auto found = diagnoseTorchMessage(log, hints)) return found;
  if (auto found = diagnoseEngineMessage(text, log, hints)) return found;
  if (auto found = diagnoseSummary(log)) return found;
  return diagnoseBareFailure(log);
}

}  // namespace memplan
