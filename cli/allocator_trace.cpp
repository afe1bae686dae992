#include "cli/allocator_trace.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "cli/json_writer.h"
#include "core/error.h"
#include "core/text.h"
#include "core/whole_text.h"
#include "cost_models/torch/allocator/caching_allocator.h"

namespace memplan {
namespace {

struct TraceReading {
  int64_t allocatedBytes = 0;
  int64_t reservedBytes = 0;
  bool oom = false;
};

std::vector<TraceReading> replayEvents(const nlohmann::json& events, CachingAllocator& allocator) {
  std::vector<TraceReading> readings;
  std::unordered_map<std::string, CachingAllocator::BlockId> blocks;
  for (const nlohmann::json& event : events) {
    const auto refuse = [&](const char* why) { return BadInput(fmt::format("event {} {}", readings.size(), why)); };
    bool oom = false;
    if (const std::string action = event.at(0); action == "alloc") {
      const double bytes = event.at(1);
      if (!(bytes >= 0 && bytes < 0x1p62)) throw refuse("has no real size");
      const auto block = bytes >= 1 ? allocator.allocate(event.at(1).get<int64_t>()) : CachingAllocator::kNoBlock;
      oom = bytes >= 1 && block == CachingAllocator::kNoBlock;
      CachingAllocator::BlockId& slot = blocks[event.at(2).dump()];
      if (std::exchange(slot, block) != CachingAllocator::kNoBlock) throw refuse("takes an id that is in use");
    } else if (action == "free") {
      const auto block = blocks.extract(event.at(1).dump());
      if (block.empty()) throw refuse("frees an id that is not allocated");
      allocator.free(block.mapped());
    } else if (action == "empty_cache") {
      allocator.emptyCache();
    } else {
      throw refuse("is not alloc, free or empty_cache");
    }
    readings.push_back({allocator.allocatedBytes(), allocator.reservedBytes(), oom});
  }
  return readings;
}

CachingAllocator allocatorOfTrace(const nlohmann::json& trace, const RuntimeOptions& options,
                                  std::optional<int64_t> capacity) {
  AllocatorSettings settings = AllocatorSettings::parse(trace.value("config", "")).with(options.settings);
  settings.expandableSegments = settings.expandableSegments || options.tuned;
  const std::string addresses = trace.value("addresses", "falling");
  if (addresses != "rising" && addresses != "falling") throw BadInput("its \"addresses\" must be rising or falling");
  const nlohmann::json stated = trace.value("capacity", nlohmann::json());
  if (!capacity && !stated.is_null()) capacity = static_cast<int64_t>(std::clamp(stated.get<double>(), 0.0, 0x1p62));
  return CachingAllocator(settings,
                          {.capacity = capacity.value_or(kInfinity),
                           .addresses = addresses == "rising" ? AddressOrder::Rising : AddressOrder::Falling});
}

}  // namespace

ExitCode replayAllocatorTrace(const std::string& path, const RuntimeOptions& options, std::optional<int64_t> capacity,
                              bool json, Console& console) {
  const std::string text = readSmallText(path, 256 * kMiB);
  std::vector<TraceReading> readings;
  CachingAllocator allocator;
  try {
    const nlohmann::json trace = nlohmann::json::parse(text);
    allocator = allocatorOfTrace(trace, options, capacity);
    readings = replayEvents(trace.at("events"), allocator);
  } catch (const nlohmann::json::exception&) {
    throw BadInput(fmt::format(
        R"(--trace: {} is no trace; it is JSON such as {{"events": [["alloc", 512, 0], ["free", 0]]}})", quote(path)));
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("--trace: {}: {}", quote(path), error.what()));
  }
  const auto failed = std::ranges::find(readings, true, &TraceReading::oom);
  if (json) {
    JsonWriter::document(console.out, [&](JsonWriter& out) {
      out.field("verdict", failed == readings.end() ? "fits" : "does_not_fit")
          .field("weights_bytes", 0)
          .field("retries", allocator.retries());
      out.array("runs", [&] {
        for (const TraceReading& reading : readings) {
          out.object([&] {
            out.object("dims", [] {}).field("peak_live_bytes", reading.allocatedBytes);
            out.field("reserved_bytes", reading.reservedBytes)
                .field("reserved_low_bytes", reading.reservedBytes)
                .field("oom", reading.oom);
          });
        }
      });
    });
  } else {
    if (failed != readings.end())
      console.out = fmt::format("Out of memory, first at event {}.\n", failed - readings.begin());
    console.out += fmt::format("Over {} events, at most {} was allocated and {} reserved, with {} retries.\n",
                               withCommas(std::ssize(readings)), formatBytes(allocator.peakAllocatedBytes()),
                               formatBytes(allocator.peakReservedBytes()), allocator.retries());
  }
  return failed == readings.end() ? ExitCode::Ok : ExitCode::DoesNotFit;
}

}  // namespace memplan
